# The second stage of the shipped `pests`, on agropest-12 and the large, small, packed and shrunk
# sets. The backbone's pathway gives up P2, P3 and DASA, and learns crowds and bare ground.
reshape: true
size: nano-detail
dasa: false
pathway: backbone
input_px: [320, 320]
crop_px: 320
epochs: 5
optimiser: muon
batch: 10
learning_rate: 0.0012
backbone_rate_share: 0.07
backbone_statistics: false
frozen_share: 0.08
start_blend: 0.6
finishing_share: 0.1
quantisation_aware: false
mosaic_share: 0.35
mixup_share: 0.1
bayer_share: 0.05
set_shares: [0.82, 0.15, 0.02, 0.005, 0.005]
