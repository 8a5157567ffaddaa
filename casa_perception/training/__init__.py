"""Assignment, losses, augmentation, the loop and the INT8 export."""
