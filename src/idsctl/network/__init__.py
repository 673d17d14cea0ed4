"""Sites, real or simulated: their subnets, their controllers, and the routes between those."""
