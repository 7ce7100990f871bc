"""Which images, under which names: folders, labels, archives, stacks, and files that list them."""
