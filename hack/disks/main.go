//go:build linux

// Command disks is the local cluster's CSI driver. Its volumes behave like a cloud's disks: each is an ext4 file
// system of a fixed size, which Kubernetes attaches to one node at a time. A disk is a sparse file in FOLDER.
//
//	disks controller FOLDER PID_FOLDER   create, attach, detach and delete disks, for the cluster of $KUBECONFIG
//	disks node FOLDER NODE SOCKET        mount disks for one node's kubelet
//	disks cut FOLDER PID_FOLDER NODE     cut a node off from its disks, which lose what was not flushed
//
// PID_FOLDER has a file for each node, with the id of a process in that node's mount namespace.
package main

import (
	"errors"
	"log"
	"os"
)

const driverName = "disks.belay.dev"

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	switch {
	case len(args) == 3 && args[0] == "controller":
		return runController(diskFolder(args[1]), args[2])
	case len(args) == 4 && args[0] == "node":
		return serveNode(diskFolder(args[1]), args[2], args[3])
	case len(args) == 4 && args[0] == "cut":
		return diskFolder(args[1]).cut(args[2], args[3], func(string) bool { return true })
	}
	return errors.New("usage: disks controller FOLDER PID_FOLDER | node FOLDER NODE SOCKET | " +
		"cut FOLDER PID_FOLDER NODE")
}
