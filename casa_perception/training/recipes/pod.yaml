# POD-YOLO's recipe: PDR (Cutout, affine, HSV, noise), LMR (focal loss, CIoU) and the DDS schedule.
learning_rate: 0.001
losses: pod
edge_weight: 0
box_weight: 2.5
cutout_share: 0.5
noise_share: 0.5
flight_blur_share: 0
