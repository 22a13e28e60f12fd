"""Message passing in vector lanes: TRW-S on grids and on Potts graphs, and exact chains."""
