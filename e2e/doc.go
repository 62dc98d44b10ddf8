// Package e2e tests the tokenpace binary from outside, on loopback, against
// real programs found on PATH. It is a module of its own so that its
// dependencies stay out of the product's. It runs on Linux.
package e2e
