# What --from uses: the head adapts first, while the backbone stays as it is.
learning_rate: 0.001
frozen_share: 0.1
