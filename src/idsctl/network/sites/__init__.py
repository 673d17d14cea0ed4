"""The forms in which an operator can describe a real site, each made into subnets."""
