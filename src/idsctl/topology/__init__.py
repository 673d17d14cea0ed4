"""A site's network topology: its subnets, their controllers, and the routes that flows take.

- `formation`: the paper's subnet formation protocol (`form_subnets`).
- `radio`: which radio nodes are in range of each other (`RadioField`, `radio_links`).
- `router`: the controllers that score each flow (`Router`).
- `routes`: route planning between controllers (`plan_routes`, `direct_routes`).
- `simulation`: a simulated radio network with moving nodes (`simulate`).
- `sites`: real sites, from an inventory, an address plan or traffic (`partition`).
- `subnets`: the subnets artifact, and what a model keeps of it (`Subnets`, `Partition`).
"""
