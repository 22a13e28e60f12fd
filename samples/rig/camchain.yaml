cam0:
  camera_model: pinhole
  distortion_coeffs: [-0.283, 0.074, 0.0002, 0.0001]
  distortion_model: radtan
  intrinsics: [392.4, 391.8, 243.1, 157.6]
  resolution: [480, 320]
  rostopic: /cam0/image_raw
cam1:
  T_cn_cnm1:
  - [0.99990715, -0.00842813, -0.01070809, -0.19998143]
  - [0.00827779, 0.99986762, -0.0140078, -0.00165556]
  - [0.01082473, 0.01391786, 0.99984455, -0.00216495]
  - [0.0, 0.0, 0.0, 1.0]
  camera_model: pinhole
  distortion_coeffs: [-0.279, 0.071, -0.0001, 0.0003]
  distortion_model: radtan
  intrinsics: [394.0, 393.5, 236.5, 163.2]
  resolution: [480, 320]
  rostopic: /cam1/image_raw
