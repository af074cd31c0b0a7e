# Beyond c·(β + 1) = 1, common groups weigh less than nothing.
gerne.beta: {uniform: [0.0, 1.2]}
