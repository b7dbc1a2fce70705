"""The dense problems, and each contestant's way of solving them."""
