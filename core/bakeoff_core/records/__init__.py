"""What runners make, what the store keeps, and what runners and the coordinator say to each other."""
