package report

import "github.com/tokenpace/tokenpace/internal/spread"

// Spread sums up one figure over many requests.
type Spread = spread.Spread

// Samples gathers one figure.
type Samples = spread.Samples
