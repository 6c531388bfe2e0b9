// Package crd holds Belay's CustomResourceDefinitions, for checking manifests without a cluster.
package crd

import "embed"

// Bases has one file for each kind, under bases/.
//
//go:embed bases/*.yaml
var Bases embed.FS
