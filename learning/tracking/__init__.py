"""Methods that hold what their rows say and iterate on it, until they have the pooled answer.

They need sums over the whole network. Textbook tracking keeps each as an invariant, which one lost
message or one restart breaks for good. Here each agent sends a *potential*, its running sum, and
what crosses a link is the link's weight times the difference of the two potentials. That is worked
out afresh in every round, and cancels between the two ends. So there is no invariant to lose: from
any state, and whatever went before, the network can only come to rest at the pooled answer of the
agents that are present.
"""
