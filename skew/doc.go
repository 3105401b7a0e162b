// Package skew says how unevenly tokens choose experts, and where those experts live.
//
// A [Config] describes the experts' popularity. A [Placement] maps experts to
// ranks, and [Balance] computes the one that EPLB would choose.
//
// Layers are MoE layers, numbered from 0. Dense layers do not count.
package skew
