"""Gates placed in two dimensions, and wires routed between them.

In the order to read them:

    layout        the way in: the attempts, and when the compact board is taken instead
    tiles         what a site can hold, and why the total is fixed
    netlist       the circuit as two-input gates
      nets          and as a `hypergraph` of them
    placement     orders the gates on a plane, by `pairing` and `annealing`
    spreading     sizes the grid, and gives each gate a site
    grid          sites, edges and their prices
    routing       rounds of `negotiation`, and `widening` when those stall
      mending       one net's new wires
      maze          one new way
    sites         a routing as stamps, with the help of `ports`, `catalogue` and `outline`
    compiled      how the inner loops are compiled
"""
