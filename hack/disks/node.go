//go:build linux

package main

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

// nodeService is what a kubelet calls. A disk is mounted once on a node, and bound from there into each Pod.
type nodeService struct {
	csi.UnimplementedNodeServer
	registration.UnimplementedRegistrationServer
	disks diskFolder
	name  string
}

// serveNode listens on a socket in the folder where the kubelet looks for plugins.
func serveNode(disks diskFolder, name, socket string) error {
	if err := ignoreMissing(os.Remove(socket)); err != nil {
		return err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	server, service := grpc.NewServer(), &nodeService{disks: disks, name: name}
	csi.RegisterNodeServer(server, service)
	registration.RegisterRegistrationServer(server, service)
	return server.Serve(listener)
}

func (*nodeService) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	versions := []string{"1.0.0"}
	return &registration.PluginInfo{Type: registration.CSIPlugin, Name: driverName, SupportedVersions: versions}, nil
}

func (*nodeService) NotifyRegistrationStatus(
	context.Context, *registration.RegistrationStatus,
) (*registration.RegistrationStatusResponse, error) {
	return &registration.RegistrationStatusResponse{}, nil
}

func (n *nodeService) NodeGetInfo(context.Context, *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	return &csi.NodeGetInfoResponse{NodeId: n.name}, nil
}

func (*nodeService) NodeGetCapabilities(
	context.Context, *csi.NodeGetCapabilitiesRequest,
) (*csi.NodeGetCapabilitiesResponse, error) {
	staging := &csi.NodeServiceCapability_RPC{Type: csi.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME}
	capability := &csi.NodeServiceCapability{Type: &csi.NodeServiceCapability_Rpc{Rpc: staging}}
	return &csi.NodeGetCapabilitiesResponse{Capabilities: []*csi.NodeServiceCapability{capability}}, nil
}

func (n *nodeService) NodeStageVolume(
	_ context.Context, request *csi.NodeStageVolumeRequest,
) (*csi.NodeStageVolumeResponse, error) {
	if isMounted(request.StagingTargetPath) {
		return &csi.NodeStageVolumeResponse{}, nil
	}
	return &csi.NodeStageVolumeResponse{}, n.disks.mount(request.VolumeId, request.StagingTargetPath)
}

func (*nodeService) NodeUnstageVolume(
	_ context.Context, request *csi.NodeUnstageVolumeRequest,
) (*csi.NodeUnstageVolumeResponse, error) {
	return &csi.NodeUnstageVolumeResponse{}, unmount(request.StagingTargetPath)
}

func (*nodeService) NodePublishVolume(
	_ context.Context, request *csi.NodePublishVolumeRequest,
) (*csi.NodePublishVolumeResponse, error) {
	source, target := request.StagingTargetPath, request.TargetPath
	if !isMounted(source) {
		return nil, errors.New("the disk is not mounted on this node")
	}
	if err := os.MkdirAll(target, 0o750); err != nil {
		return nil, err
	}
	if !isMounted(target) {
		if err := unix.Mount(source, target, "", unix.MS_BIND, ""); err != nil {
			return nil, err
		}
	}
	if request.Readonly {
		const readOnly = unix.MS_REMOUNT | unix.MS_BIND | unix.MS_RDONLY
		return &csi.NodePublishVolumeResponse{}, unix.Mount("", target, "", readOnly, "")
	}
	return &csi.NodePublishVolumeResponse{}, nil
}

func (*nodeService) NodeUnpublishVolume(
	_ context.Context, request *csi.NodeUnpublishVolumeRequest,
) (*csi.NodeUnpublishVolumeResponse, error) {
	if err := unmount(request.TargetPath); err != nil {
		return nil, err
	}
	return &csi.NodeUnpublishVolumeResponse{}, ignoreMissing(os.Remove(request.TargetPath))
}

// isMounted reports whether a folder is on another device than its parent.
func isMounted(path string) bool {
	var folder, parent unix.Stat_t
	return unix.Stat(path, &folder) == nil && unix.Stat(filepath.Dir(path), &parent) == nil && folder.Dev != parent.Dev
}

// unmount also succeeds where nothing is mounted, as after a loss of power.
func unmount(path string) error {
	err := unix.Unmount(path, 0)
	if errors.Is(err, unix.EINVAL) {
		return nil
	}
	return ignoreMissing(err)
}
