# CASA-YOLO's recipe: SIoU, Varifocal loss, DFL and the edge loss, at several scales.
learning_rate: 0.001
losses: casa
edge_weight: 0.1
box_weight: 2.5
multi_scale: true
cutout_share: 0
noise_share: 0
flight_blur_share: 0
