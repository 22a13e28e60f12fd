"""The tasks, for both clients. Inputs are arrays, nested lists, paths or a file's bytes.

`scripts/write-signatures` writes this file from the tasks.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, Literal, Never, TypeVar

from numpy.typing import ArrayLike

from pdvision_client.calls import Source

Answer = TypeVar("Answer")


class Tasks(ABC, Generic[Answer]):
    """A method for each task. None stands for the server's default."""

    @abstractmethod
    def _run(self, task: str, inputs: list[str], outputs: list[str], arguments: dict[str, Any]) -> Answer:
        """Call a task. `outputs` are those to fetch by default, and `arguments` are the method's own."""

    def rof(
        self,
        image: Source,
        *,
        weight: float | None = None,
        norm: Literal["anisotropic", "isotropic"] | None = None,
        batch: bool | None = None,
        model: str | None = None,
        method: Literal["auto", "solver", "network"] | None = None,
        tolerance: float | None = None,
        max_iterations: int | None = None,
        volume: bool | None = None,
        spacing: Literal["file"] | Sequence[float] | None = None,
        dtype: Literal["float32"] | None = None,
        axes: str | None = None,
        nodata: float | None = None,
        output: str | Sequence[str] | None = None,
        **unknown: Never,
    ) -> Answer:
        """Total variation smoothing: minimises ½ Σ (x − image)² + weight · Σ |∇x|.

        Parameters
        ----------
        image
            A picture file, a TIFF stack, or an array of (height, width) with or without channels.
        weight
            How strongly to smooth. The default is multiplied by the image's range. Default: 0.1.
        norm
            Isotropic TV favours no direction, and couples the colours. Default: anisotropic.
        batch
            The first axis of each array input counts separate problems.
        model
            The name of the model to run.
        method
            The solver proves its answer, and auto takes it. The network proves nothing. Default: auto.
        tolerance
            The accuracy to prove; 0 runs to max_iterations.
        max_iterations
            The most iterations that the solver may take.
        volume
            Read an array as (depth, height, width).
        spacing
            The distance between pixels along each axis, such as 3,1,1. With file, a TIFF's voxel size, which the
            solver also takes by default.
        dtype
            Return unrounded values, 8 and 16 bits scaled to [0, 1].
        axes
            The image's axes, such as TYX. N is unrelated images, T time, Z depth, C a microscope's channels, and S
            colours such as RGB.
        nodata
            The value that marks missing pixels, beside NaN. They take no part, and come back as they were.
        output
            The outputs to fetch.

        Returns
        -------
        Result
            `image`: The minimiser, in the input's type and shape.
            `report`: What ran, and what it proved.

        Examples
        --------
        >>> result = client.rof([[0, 1], [0, 1]], weight=0.25)
        >>> result.image.round(2).tolist()
        [[0.25, 0.75], [0.25, 0.75]]
        """
        arguments = dict(locals())
        outputs = ["image"]
        return self._run("rof", ["image"], outputs, arguments)

    def wrof(
        self,
        image: Source,
        edge_weights: Source | None = None,
        guide: Source | None = None,
        *,
        weight: float | None = None,
        norm: Literal["anisotropic", "isotropic"] | None = None,
        batch: bool | None = None,
        model: str | None = None,
        method: Literal["auto", "solver", "network"] | None = None,
        tolerance: float | None = None,
        max_iterations: int | None = None,
        volume: bool | None = None,
        spacing: Literal["file"] | Sequence[float] | None = None,
        dtype: Literal["float32"] | None = None,
        axes: str | None = None,
        nodata: float | None = None,
        contrast: float | None = None,
        output: str | Sequence[str] | None = None,
        **unknown: Never,
    ) -> Answer:
        """Smoothing with a weight for each edge: minimises ½ Σ (x − image)² + weight · Σ edge_weights · |∇x|.

        Parameters
        ----------
        image
            A picture file, a TIFF stack, or an array of (height, width) with or without channels.
        edge_weights
            (axes, height, width): the weight of each pixel's edge to the next along each axis. One map serves every
            axis. With edges: one for each.
        guide
            An image whose edges are kept, in place of edge_weights.
        weight
            How strongly to smooth. The default is multiplied by the image's range. Default: 1.0.
        norm
            Isotropic TV favours no direction, and couples the colours. Default: anisotropic.
        batch
            The first axis of each array input counts separate problems.
        model
            The name of the model to run.
        method
            The solver proves its answer, and auto takes it. The network proves nothing. Default: auto.
        tolerance
            The accuracy to prove; 0 runs to max_iterations.
        max_iterations
            The most iterations that the solver may take.
        volume
            Read an array as (depth, height, width).
        spacing
            The distance between pixels along each axis, such as 3,1,1. With file, a TIFF's voxel size, which the
            solver also takes by default.
        dtype
            Return unrounded values, 8 and 16 bits scaled to [0, 1].
        axes
            The image's axes, such as TYX. N is unrelated images, T time, Z depth, C a microscope's channels, and S
            colours such as RGB.
        nodata
            The value that marks missing pixels, beside NaN. They take no part, and come back as they were.
        contrast
            The step in the guide at which an edge's weight falls to 1/e. The default is multiplied by the guide's
            range. Default: 0.1.
        output
            The outputs to fetch.

        Returns
        -------
        Result
            `image`: The minimiser, in the input's type and shape.
            `report`: What ran, and what it proved.

        Examples
        --------
        >>> result = client.wrof([[0, 0.2, 1]], edge_weights=[[1, 0, 0]])
        >>> result.image.round(2).tolist()
        [[0.1, 0.1, 1.0]]
        """
        arguments = dict(locals())
        outputs = ["image"]
        return self._run("wrof", ["image", "edge_weights", "guide"], outputs, arguments)

    def tv_l1(
        self,
        image: Source,
        *,
        weight: float | None = None,
        norm: Literal["anisotropic", "isotropic"] | None = None,
        batch: bool | None = None,
        model: str | None = None,
        method: Literal["auto", "solver", "network"] | None = None,
        tolerance: float | None = None,
        max_iterations: int | None = None,
        volume: bool | None = None,
        spacing: Literal["file"] | Sequence[float] | None = None,
        dtype: Literal["float32"] | None = None,
        axes: str | None = None,
        nodata: float | None = None,
        output: str | Sequence[str] | None = None,
        **unknown: Never,
    ) -> Answer:
        """Removes small details whatever their contrast: minimises Σ |x − image| + weight · Σ |∇x|.

        Parameters
        ----------
        image
            A picture file, a TIFF stack, or an array of (height, width) with or without channels.
        weight
            How strongly to smooth. Larger weights remove larger details. Default: 0.6.
        norm
            Isotropic TV favours no direction, and couples the colours. Default: anisotropic.
        batch
            The first axis of each array input counts separate problems.
        model
            The name of the model to run.
        method
            The solver proves its answer, and auto takes it. The network proves nothing. Default: auto.
        tolerance
            The accuracy to prove; 0 runs to max_iterations.
        max_iterations
            The most iterations that the solver may take.
        volume
            Read an array as (depth, height, width).
        spacing
            The distance between pixels along each axis, such as 3,1,1. With file, a TIFF's voxel size, which the
            solver also takes by default.
        dtype
            Return unrounded values, 8 and 16 bits scaled to [0, 1].
        axes
            The image's axes, such as TYX. N is unrelated images, T time, Z depth, C a microscope's channels, and S
            colours such as RGB.
        nodata
            The value that marks missing pixels, beside NaN. They take no part, and come back as they were.
        output
            The outputs to fetch.

        Returns
        -------
        Result
            `image`: The minimiser, in the input's type and shape.
            `report`: What ran, and what it proved.

        Examples
        --------
        >>> result = client.tv_l1([[0, 0, 1, 0, 0]], weight=0.6)
        >>> result.image.round(1).tolist()
        [[0.0, 0.0, 0.0, 0.0, 0.0]]
        """
        arguments = dict(locals())
        outputs = ["image"]
        return self._run("tv-l1", ["image"], outputs, arguments)

    def tgv(
        self,
        image: Source,
        *,
        weight: float | None = None,
        ratio: float | None = None,
        batch: bool | None = None,
        model: str | None = None,
        method: Literal["auto", "solver", "network"] | None = None,
        tolerance: float | None = None,
        max_iterations: int | None = None,
        volume: bool | None = None,
        spacing: Literal["file"] | Sequence[float] | None = None,
        dtype: Literal["float32"] | None = None,
        axes: str | None = None,
        nodata: float | None = None,
        output: str | Sequence[str] | None = None,
        **unknown: Never,
    ) -> Answer:
        """Second-order smoothing, which keeps ramps as well as edges: total generalised variation.

        Parameters
        ----------
        image
            A picture file, a TIFF stack, or an array of (height, width) with or without channels.
        weight
            How strongly to smooth. The default is multiplied by the image's range. Default: 0.1.
        ratio
            What a bend costs, relative to a step. Large values approach TV. Default: 2.0.
        batch
            The first axis of each array input counts separate problems.
        model
            The name of the model to run.
        method
            The solver proves its answer, and auto takes it. The network proves nothing. Default: auto.
        tolerance
            The accuracy to prove; 0 runs to max_iterations.
        max_iterations
            The most iterations that the solver may take.
        volume
            Read an array as (depth, height, width).
        spacing
            The distance between pixels along each axis, such as 3,1,1. With file, a TIFF's voxel size, which the
            solver also takes by default.
        dtype
            Return unrounded values, 8 and 16 bits scaled to [0, 1].
        axes
            The image's axes, such as TYX. N is unrelated images, T time, Z depth, C a microscope's channels, and S
            colours such as RGB.
        nodata
            The value that marks missing pixels, beside NaN. They take no part, and come back as they were.
        output
            The outputs to fetch.

        Returns
        -------
        Result
            `image`: The minimiser, in the input's type and shape.
            `report`: What ran, and what it proved.

        Examples
        --------
        >>> result = client.tgv([[0, 1, 2, 3], [0, 1, 2, 3]], weight=5)
        >>> result.image.round(2).tolist()
        [[0.0, 1.0, 2.0, 3.0], [0.0, 1.0, 2.0, 3.0]]
        """
        arguments = dict(locals())
        outputs = ["image"]
        return self._run("tgv", ["image"], outputs, arguments)

    def denoise(
        self,
        image: Source,
        *,
        sigma: float | None = None,
        strength: float | None = None,
        neighbours: int | None = None,
        batch: bool | None = None,
        model: str | None = None,
        dtype: Literal["float32"] | None = None,
        axes: str | None = None,
        nodata: float | None = None,
        output: str | Sequence[str] | None = None,
        **unknown: Never,
    ) -> Answer:
        """Removes the noise of cameras, microscopes and scanners with a trained network.

        Parameters
        ----------
        image
            A picture file, a TIFF stack, or an array of (height, width) with or without channels.
        sigma
            The standard deviation of white noise; 25 of 255 is 0.098. Without it, any noise is found.
        strength
            The share of the noise to remove. Default: 1.0.
        neighbours
            In a stack, how many frames or slices on each side help with each one. Default: 3.
        batch
            The first axis of each array input counts separate problems.
        model
            The name of the model to run.
        dtype
            Return unrounded values, 8 and 16 bits scaled to [0, 1].
        axes
            The image's axes, such as TYX. N is unrelated images, T time, Z depth, C a microscope's channels, and S
            colours such as RGB.
        nodata
            The value that marks missing pixels, beside NaN. They take no part, and come back as they were.
        output
            The outputs to fetch.

        Returns
        -------
        Result
            `image`: The denoised image, in the input's type and shape.
            `noise`: What was removed, as float32.
            `report`: What ran, and what it proved.

        Examples
        --------
        >>> result = client.denoise(np.random.default_rng(0).poisson(5, (64, 64)) / 5)
        >>> bool(result.image.std() < 0.1)
        True
        """
        arguments = dict(locals())
        outputs = ["image"]
        return self._run("denoise", ["image"], outputs, arguments)

    def deblur(
        self,
        image: Source,
        psf: Source | None = None,
        *,
        blur: float | Sequence[float] | None = None,
        numerical_aperture: float | None = None,
        wavelength: float | None = None,
        refractive_index: float | None = None,
        microscope: Literal["widefield", "confocal"] | None = None,
        voxel_size: float | Sequence[float] | None = None,
        weight: float | None = None,
        noise: Literal["gaussian", "poisson"] | None = None,
        regulariser: Literal["tv", "tgv"] | None = None,
        batch: bool | None = None,
        model: str | None = None,
        method: Literal["auto", "solver", "network"] | None = None,
        tolerance: float | None = None,
        max_iterations: int | None = None,
        volume: bool | None = None,
        spacing: Literal["file"] | Sequence[float] | None = None,
        dtype: Literal["float32"] | None = None,
        axes: str | None = None,
        nodata: float | None = None,
        output: str | Sequence[str] | None = None,
        **unknown: Never,
    ) -> Answer:
        """Undoes softness, defocus or camera shake. The blur is estimated from the image unless it is given.

        Parameters
        ----------
        image
            A picture file, a TIFF stack, or an array of (height, width) with or without channels.
        psf
            The point spread function, centred at size // 2. It is normalised.
        blur
            A Gaussian blur's standard deviation in pixels, one number or one for each axis. Without this, psf or
            numerical_aperture, the blur is estimated.
        numerical_aperture
            The objective's numerical aperture. With wavelength, the PSF is computed.
        wavelength
            The emitted light's wavelength in nanometres, such as 520.
        refractive_index
            Of the immersion. Without it: air up to an aperture of 0.95, water up to 1.2, then oil.
        microscope
            The kind of microscope, widefield by default.
        voxel_size
            The image's voxel size in micrometres, one number or one for each axis. Or else the file's.
        weight
            More is smoother. Without it, it is chosen from the noise.
        noise
            poisson suits counts of photons. Default: gaussian.
        regulariser
            For the solver: tv (its default) favours flat areas, and tgv ramps.
        batch
            The first axis of each array input counts separate problems.
        model
            The name of the model to run.
        method
            The network has a denoiser in the regulariser's place. auto takes it, but for a volume, or with a
            regulariser, tolerance, max_iterations or spacing. Default: auto.
        tolerance
            The accuracy to prove; 0 runs to max_iterations.
        max_iterations
            The most iterations that the solver may take.
        volume
            Read an array as (depth, height, width).
        spacing
            The distance between pixels along each axis, such as 3,1,1. With file, a TIFF's voxel size, which the
            solver also takes by default.
        dtype
            Return unrounded values, 8 and 16 bits scaled to [0, 1].
        axes
            The image's axes, such as TYX. N is unrelated images, T time, Z depth, C a microscope's channels, and S
            colours such as RGB.
        nodata
            The value that marks missing pixels, beside NaN. They take no part, and come back as they were.
        output
            The outputs to fetch.

        Returns
        -------
        Result
            `image`: The sharp image, in the input's type and shape.
            `psf`: The kernel that was used, as float32 with the sum 1. A PNG shows its peak as white.
            `report`: What ran, and what it proved.

        Examples
        --------
        >>> result = client.deblur([[0, 0, 1, 3, 4, 4]], [[1, 2, 1]], regulariser="tv", weight=0.001)
        >>> abs(result.image).round().tolist()
        [[0.0, 0.0, 0.0, 4.0, 4.0, 4.0]]
        """
        arguments = dict(locals())
        outputs = ["image", "psf"]
        return self._run("deblur", ["image", "psf"], outputs, arguments)

    def inpaint(
        self,
        image: Source,
        mask: Source | None = None,
        *,
        regulariser: Literal["tv", "tgv"] | None = None,
        batch: bool | None = None,
        model: str | None = None,
        method: Literal["auto", "solver", "network", "patches"] | None = None,
        tolerance: float | None = None,
        max_iterations: int | None = None,
        volume: bool | None = None,
        spacing: Literal["file"] | Sequence[float] | None = None,
        dtype: Literal["float32"] | None = None,
        axes: str | None = None,
        nodata: float | None = None,
        output: str | Sequence[str] | None = None,
        **unknown: Never,
    ) -> Answer:
        """Fills holes and scratches, and so removes objects. Known pixels stay exactly as they are.

        Parameters
        ----------
        image
            A picture file, a TIFF stack, or an array of (height, width) with or without channels.
        mask
            The image's size: non-zero is filled. Without it, the missing and transparent pixels are.
        regulariser
            For the solver: tv (its default) favours flat areas, and tgv ramps.
        batch
            The first axis of each array input counts separate problems.
        model
            The name of the model to run.
        method
            patches copies texture from the known pixels. network and solver fill smoothly. auto takes patches for a
            picture's holes of 13 pixels across or more, and the network for all others. It takes the solver for a
            volume, or with a regulariser, tolerance, max_iterations or spacing. Default: auto.
        tolerance
            The accuracy to prove; 0 runs to max_iterations.
        max_iterations
            The most iterations that the solver may take.
        volume
            Read an array as (depth, height, width).
        spacing
            The distance between pixels along each axis, such as 3,1,1. With file, a TIFF's voxel size, which the
            solver also takes by default.
        dtype
            Return unrounded values, 8 and 16 bits scaled to [0, 1].
        axes
            The image's axes, such as TYX. N is unrelated images, T time, Z depth, C a microscope's channels, and S
            colours such as RGB.
        nodata
            The value that marks missing pixels, beside NaN. They take no part, and come back as they were.
        output
            The outputs to fetch.

        Returns
        -------
        Result
            `image`: The filled image, in the input's type and shape.
            `report`: What ran, and what it proved.

        Examples
        --------
        >>> result = client.inpaint([[0, 1, np.nan, 3, 4]], regulariser="tgv")
        >>> result.image.round(1).tolist()
        [[0.0, 1.0, 2.0, 3.0, 4.0]]
        """
        arguments = dict(locals())
        outputs = ["image"]
        return self._run("inpaint", ["image", "mask"], outputs, arguments)

    def graph_cut(
        self,
        costs: Source | None = None,
        edge_weights: Source | None = None,
        edges: Source | None = None,
        probabilities: Source | None = None,
        guide: Source | None = None,
        initial: Source | None = None,
        *,
        weight: float | None = None,
        contrast: float | None = None,
        label_axis: int | None = None,
        batch: bool | None = None,
        model: str | None = None,
        method: Literal["auto", "solver", "network"] | None = None,
        tolerance: float | None = None,
        max_iterations: int | None = None,
        volume: bool | None = None,
        spacing: Sequence[float] | None = None,
        output: str | Sequence[str] | None = None,
        **unknown: Never,
    ) -> Answer:
        """A minimum cut: labels 0 and 1 that minimise Σ costs + weight · Σ edge_weights where neighbours differ.

        Parameters
        ----------
        costs
            (2, height, width): what each label costs at each pixel. Infinity forbids.
        edge_weights
            (axes, height, width): the weight of each pixel's edge to the next along each axis. One map serves every
            axis. With edges: one for each.
        edges
            (edges, 2): any graph. The costs are then (labels, nodes).
        probabilities
            In place of costs, such as a network's softmax: cost = −ln p.
        guide
            An image along whose edges labels may change, in place of edge_weights.
        initial
            Labels to start from. The answer is no worse.
        weight
            The factor on the pairwise cost. With probabilities and a guide it is 50, or less for a small image.
            Default: 1.0.
        contrast
            The guide's step at which a weight falls to 1/e. With probabilities it is 0.04. The default is multiplied
            by the guide's range. Default: 0.1.
        label_axis
            The labels' axis: -1 for the last.
        batch
            The first axis of each array input counts separate problems.
        model
            The name of the model to run.
        method
            The solver proves its answer, and auto takes it. The network proves nothing. Default: auto.
        tolerance
            The accuracy to prove; 0 runs to max_iterations.
        max_iterations
            The most iterations that the solver may take.
        volume
            Read an array as (depth, height, width).
        spacing
            The distance between pixels along each axis, such as 3,1,1.
        output
            The outputs to fetch.

        Returns
        -------
        Result
            `labels`: Each pixel's label, from 0.
            `report`: What ran, and what it proved.

        Examples
        --------
        >>> result = client.graph_cut([[[0, 0.6, 0, 3]], [[3, 0.4, 3, 0]]])
        >>> result.labels.tolist()
        [[0, 0, 0, 1]]
        """
        arguments = dict(locals())
        outputs = ["labels"]
        return self._run(
            "graph-cut", ["costs", "edge_weights", "edges", "probabilities", "guide", "initial"], outputs, arguments
        )

    def segment(
        self,
        image: Source,
        scribbles: Source | None = None,
        *,
        box: Sequence[float] | None = None,
        background: str | None = None,
        weight: float | None = None,
        soft: bool | None = None,
        batch: bool | None = None,
        model: str | None = None,
        method: Literal["auto", "solver", "network"] | None = None,
        output: str | Sequence[str] | None = None,
        **unknown: Never,
    ) -> Answer:
        """Cuts objects out of a photo, from strokes on it or a box around one.

        Parameters
        ----------
        image
            A picture file, or an array of (height, width) or (height, width, channels).
        scribbles
            Strokes, the image's size: 0 unmarked, 1 background, 2 and up objects; or a colour drawing.
        box
            x,y,width,height in pixels. The object is cut off at it. Strokes can mark more outside.
        background
            In a colour drawing, the colour of the background's strokes, such as #0000ff.
        weight
            A factor on the smoothness. Default: 1.0.
        soft
            Give the cutout the matte's soft edge.
        batch
            The first axis of each array input counts separate problems.
        model
            The name of the model to run.
        method
            The solver proves its answer, and auto takes it. The network proves nothing. Default: auto.
        output
            The outputs to fetch.

        Returns
        -------
        Result
            `labels`: 0 for the background, and 1, 2, … for the objects.
            `overlay`: The objects tinted, on the dimmed image.
            `cutout`: The objects alone: transparent and black elsewhere, and without the photo's location.
            `matte`: The objects' opacity, from 0 to 1: soft along the cut.
            `report`: What ran, and what it proved.

        Examples
        --------
        >>> result = client.segment(np.pad(np.ones((20, 20)), 20), box=(15, 15, 30, 30))
        >>> result.labels[30, [5, 30]].tolist()
        [0, 1]
        """
        arguments = dict(locals())
        outputs = ["labels", "overlay", "cutout"]
        return self._run("segment", ["image", "scribbles"], outputs, arguments)

    def mrf(
        self,
        costs: Source | None = None,
        edge_weights: Source | None = None,
        regions: Source | None = None,
        graph: Source | None = None,
        edges: Source | None = None,
        probabilities: Source | None = None,
        guide: Source | None = None,
        initial: Source | None = None,
        *,
        pairwise: Literal["potts", "linear", "truncated-linear"] | ArrayLike | None = None,
        truncation: float | None = None,
        region_weight: float | None = None,
        weight: float | None = None,
        contrast: float | None = None,
        label_axis: int | None = None,
        batch: bool | None = None,
        model: str | None = None,
        method: Literal["auto", "solver", "network"] | None = None,
        tolerance: float | None = None,
        max_iterations: int | None = None,
        volume: bool | None = None,
        spacing: Sequence[float] | None = None,
        output: str | Sequence[str] | None = None,
        **unknown: Never,
    ) -> Answer:
        """The labels that minimise Σ costs + weight · Σ edge_weights · pairwise, with a proven lower bound.

        Parameters
        ----------
        costs
            (labels, height, width): what each label costs at each pixel. Infinity forbids.
        edge_weights
            (axes, height, width): the weight of each pixel's edge to the next along each axis. One map serves every
            axis. With edges: one for each.
        regions
            (height, width): a region's id for each pixel.
        graph
            A UAI file, in place of costs.
        edges
            (edges, 2): any graph. The costs are then (labels, nodes).
        probabilities
            In place of costs, such as a network's softmax: cost = −ln p.
        guide
            An image along whose edges labels may change, in place of edge_weights.
        initial
            Labels to start from. The answer is no worse.
        pairwise
            The cost of two neighbours' labels: potts, linear, truncated-linear, or a matrix. Default: potts.
        truncation
            Where truncated-linear stops rising, in labels.
        region_weight
            The cost of each region whose pixels do not all take one label.
        weight
            The factor on the pairwise cost. With probabilities and a guide it is 50, or less for a small image.
            Default: 1.0.
        contrast
            The guide's step at which a weight falls to 1/e. With probabilities it is 0.04. The default is multiplied
            by the guide's range. Default: 0.1.
        label_axis
            The labels' axis: -1 for the last.
        batch
            The first axis of each array input counts separate problems.
        model
            The name of the model to run.
        method
            The solver proves its answer, and auto takes it. The network proves nothing. Default: auto.
        tolerance
            The accuracy to prove; 0 runs to max_iterations.
        max_iterations
            The most iterations that the solver may take.
        volume
            Read an array as (depth, height, width).
        spacing
            The distance between pixels along each axis, such as 3,1,1.
        output
            The outputs to fetch.

        Returns
        -------
        Result
            `labels`: Each pixel's label, from 0.
            `report`: What ran, and what it proved.

        Examples
        --------
        >>> result = client.mrf([[[0, 1, 1, 3]], [[3, 0.8, 3, 3]], [[3, 3, 3, 0]]])
        >>> result.labels.tolist()
        [[0, 0, 0, 2]]
        """
        arguments = dict(locals())
        outputs = ["labels"]
        return self._run(
            "mrf",
            ["costs", "edge_weights", "regions", "graph", "edges", "probabilities", "guide", "initial"],
            outputs,
            arguments,
        )

    def stereo(
        self,
        left: Source,
        right: Source | None = None,
        calibration: Source | Mapping[str, ArrayLike] | None = None,
        second_calibration: Source | Mapping[str, ArrayLike] | None = None,
        *,
        min_disparity: int | None = None,
        max_disparity: int | Literal["auto"] | None = None,
        method: Literal["auto", "crf", "solver", "network"] | None = None,
        quality: Literal["best", "fast"] | None = None,
        weight: float | None = None,
        focal_length: float | None = None,
        baseline: float | None = None,
        disparity_offset: float | None = None,
        min_confidence: float | None = None,
        layout: Literal["separate", "side-by-side"] | None = None,
        views: Literal["auto", "raw", "rectified"] | None = None,
        cameras: Sequence[str | int] | None = None,
        batch: bool | None = None,
        model: str | None = None,
        tolerance: float | None = None,
        max_iterations: int | None = None,
        output: str | Sequence[str] | None = None,
        **unknown: Never,
    ) -> Answer:
        """The left view's dense disparity, with confidence, occlusions, depth and a point cloud.

        Parameters
        ----------
        left
            The left view: a picture file, or an array of (height, width) or (height, width, channels).
        right
            The right view, of the same size. Once rectified, left (x, y) matches right (x - disparity, y).
        calibration
            A file from Kalibr, EuRoC, ZED, ROS, OpenCV, KITTI or Middlebury. Raw frames are rectified with it.
        second_calibration
            The other file of a calibration that comes as two, such as ROS's right.yaml or OpenCV's extrinsics.yml.
        min_disparity
            The least disparity to try. It may be negative. With max_disparity=auto, 0 lets it be found.
        max_disparity
            The greatest disparity to try. auto finds both ends. Default: 127.
        method
            The learned CRF, the NCC energy with its bound, or the 3D network. auto is the CRF, but with a tolerance
            and no model it is the NCC energy. Default: auto.
        quality
            fast works at half the size. Default: best.
        weight
            A factor on the smoothness. Default: 1.0.
        focal_length
            In pixels, for depth.
        baseline
            The distance between the cameras, in depth's unit.
        disparity_offset
            Added to the disparity, for depth.
        min_confidence
            Below it, depth is NaN and there is no point. Without a calibration or a baseline, the disparity is NaN
            there.
        layout
            With side-by-side, left holds both views. Default: separate.
        views
            Whether the frames still need the calibration's rectification. auto tells from their rows. Default: auto.
        cameras
            For a calibration of more than two cameras: the left frame's and the right's, as cam2,cam3.
        batch
            The first axis of each array input counts separate problems.
        model
            The name of the model to run.
        tolerance
            The accuracy to prove; 0 runs to max_iterations.
        max_iterations
            The most iterations that the solver may take.
        output
            The outputs to fetch.

        Returns
        -------
        Result
            `disparity`: The left view's, in pixels, as float32.
            `confidence`: The chance of being within 2 pixels. Without the finishing network it only ranks pixels.
            `occluded`: Where the right view does not see the pixel.
            `depth`: In the baseline's unit, which the report's depth_unit names if it is known.
            `preview`: The disparity in colours.
            `rectified`: The left view that all outputs refer to.
            `points`: A PLY file, or rows of x, y, z, red, green and blue.
            `report`: What ran, and what it proved.

        Examples
        --------
        >>> result = client.stereo(
        ...     scene := np.random.default_rng(0).random((40, 90)), np.roll(scene, -5, 1), max_disparity=15
        ... )
        >>> round(result.disparity[20, 45])
        5
        """
        arguments = dict(locals())
        outputs = ["disparity", "confidence", "occluded", "preview"]
        if calibration or (focal_length and baseline):
            outputs.append("depth")
        if calibration:
            outputs.append("rectified")
        return self._run("stereo", ["left", "right", "calibration", "second_calibration"], outputs, arguments)

    def crf(
        self,
        image: Source | None = None,
        features: Source | None = None,
        *,
        batch: bool | None = None,
        model: str | None = None,
        tolerance: float | None = None,
        max_iterations: int | None = None,
        output: str | Sequence[str] | None = None,
        **unknown: Never,
    ) -> Answer:
        """Labels each pixel by minimising a trained CRF's energy, with a proven lower bound.

        Parameters
        ----------
        image
            A picture file, or an array of (height, width) or (height, width, channels).
        features
            (channels, height, width), in place of an image.
        batch
            The first axis of each array input counts separate problems.
        model
            The name of the model to run. It is required.
        tolerance
            The accuracy to prove; 0 runs to max_iterations.
        max_iterations
            The most iterations that the solver may take.
        output
            The outputs to fetch.

        Returns
        -------
        Result
            `labels`: Each pixel's label, from 0.
            `report`: What ran, and what it proved.

        Examples
        --------
        >>> result = client.crf(np.full((4, 4), 90, np.uint8), model="piecewise-constant")
        >>> result.labels.shape
        (4, 4)
        """
        arguments = dict(locals())
        outputs = ["labels"]
        return self._run("crf", ["image", "features"], outputs, arguments)

    def cluster(
        self,
        points: Source,
        *,
        batch: bool | None = None,
        model: str | None = None,
        tolerance: float | None = None,
        max_iterations: int | None = None,
        output: str | Sequence[str] | None = None,
        **unknown: Never,
    ) -> Answer:
        """Groups points around exemplars by a learned distance, and finds the number of clusters itself.

        Parameters
        ----------
        points
            (points, features), as an array or a CSV file.
        batch
            The first axis of each array input counts separate problems.
        model
            The name of the model to run.
        tolerance
            The accuracy to prove; 0 runs to max_iterations.
        max_iterations
            The most iterations that the solver may take.
        output
            The outputs to fetch.

        Returns
        -------
        Result
            `labels`: Each point's cluster, from 0.
            `exemplars`: The index of each cluster's exemplar.
            `report`: What ran, and what it proved.

        Examples
        --------
        >>> result = client.cluster(np.eye(3).repeat(10, 0))
        >>> len(result.exemplars)
        3
        """
        arguments = dict(locals())
        outputs = ["labels", "exemplars"]
        return self._run("cluster", ["points"], outputs, arguments)
