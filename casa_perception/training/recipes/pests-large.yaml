# The second stage of the shipped `pests`, on agropest-12 and the large and small composites.
# The backbone's pathway gives up P2 and P3, and learns crowds and bare ground.
start: pests
reshape: true
size: nano-detail
dasa: false
pathway: backbone
input_px: [320, 320]
crop_px: 256
epochs: 3
batch: 12
learning_rate: 0.001
backbone_rate_share: 0.04
backbone_statistics: false
frozen_share: 1.0
finishing_share: 0.1
quantisation_aware: false
mosaic_share: 0.3
set_shares: [0.72, 0.2, 0.08]
