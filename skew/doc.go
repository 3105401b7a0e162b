// Package skew says which experts tokens choose, and where those experts live.
//
// A [Popularity] gives each expert's share of a layer's assignments, from a
// distribution or a recording. A [Router] turns shares into each token's
// experts, and a [Drawer] straight into a batch's counts. A [Placement] maps
// experts to ranks, and [Balance] computes the one that EPLB would choose.
//
// Layers are MoE layers, numbered from 0. Dense layers do not count.
package skew
