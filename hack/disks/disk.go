//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// diskFolder holds a file for each disk, named like its PersistentVolume.
type diskFolder string

func (f diskFolder) path(disk string) string { return filepath.Join(string(f), filepath.Base(disk)) }

// create makes a disk unless it exists.
func (f diskFolder) create(ctx context.Context, disk string, bytes int64) error {
	if _, err := os.Stat(f.path(disk)); err == nil {
		return nil
	}
	draft := f.path(disk) + ".new"
	defer os.Remove(draft)
	// A sparse file reads as zeros, so its tables and its journal need not be written.
	mkfs := exec.CommandContext(ctx, "mkfs.ext4", "-q", "-F", "-m", "0", "-b", "4096",
		"-E", "lazy_itable_init=1,lazy_journal_init=1,nodiscard", draft, fmt.Sprintf("%dk", bytes/1024))
	if out, err := mkfs.CombinedOutput(); err != nil {
		return fmt.Errorf("mkfs.ext4: %w: %s", err, out)
	}
	return os.Rename(draft, f.path(disk))
}

// mount mounts a disk through a loop device of its own, which the kernel frees with the last mount. mount(8) would
// share the device of a node that has been cut off, and with it that node's dead file system.
func (f diskFolder) mount(disk, target string) error {
	file, err := os.OpenFile(f.path(disk), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	device, err := bindLoopDevice(file)
	// Another node may take a free device first.
	for errors.Is(err, unix.EBUSY) {
		device, err = bindLoopDevice(file)
	}
	if err != nil {
		return fmt.Errorf("binding a loop device to %s: %w", file.Name(), err)
	}
	defer device.Close()
	return unix.Mount(device.Name(), target, "ext4", 0, "noinit_itable")
}

func bindLoopDevice(file *os.File) (*os.File, error) {
	control, err := os.Open("/dev/loop-control")
	if err != nil {
		return nil, err
	}
	defer control.Close()
	number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
	if err != nil {
		return nil, err
	}
	device, err := os.OpenFile(fmt.Sprint("/dev/loop", number), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	config := unix.LoopConfig{Fd: uint32(file.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
	if err := unix.IoctlLoopConfigure(int(device.Fd()), &config); err != nil {
		return nil, errors.Join(err, device.Close())
	}
	return device, nil
}

// cut shuts down the file systems of the chosen disks that a node has mounted. Nothing more reaches those disks from
// that node, not even what its programs have already written.
func (f diskFolder) cut(pidFolder, node string, chosen func(disk string) bool) error {
	pid, err := os.ReadFile(filepath.Join(pidFolder, node))
	if err != nil {
		return ignoreMissing(err) // The node is off.
	}
	process := filepath.Join("/proc", strings.TrimSpace(string(pid)))
	mounts, err := os.ReadFile(filepath.Join(process, "mounts"))
	if err != nil {
		return ignoreMissing(err)
	}
	for line := range strings.Lines(string(mounts)) {
		fields := strings.Fields(line)
		// The kubelet gives this name to a disk's first mount on a node.
		if strings.HasPrefix(fields[0], "/dev/loop") && filepath.Base(fields[1]) == "globalmount" {
			err = errors.Join(err, f.shutDown(filepath.Join(process, "root", fields[1]), chosen))
		}
	}
	return err
}

// These are EXT4_IOC_SHUTDOWN and EXT4_GOING_FLAGS_NOLOGFLUSH of linux/ext4.h.
const (
	shutdownRequest = 0x8004587d
	withoutFlush    = 2
)

// shutDown shuts down the file system at a path if it is a chosen disk's. It asks the open folder which device it is
// on: had the disk just been unmounted, the path would lead to the machine's own file system.
func (f diskFolder) shutDown(path string, chosen func(disk string) bool) error {
	folder, err := os.Open(path)
	if errors.Is(err, unix.EIO) {
		return nil // It has been shut down before.
	}
	if err != nil {
		return ignoreMissing(err)
	}
	defer folder.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(int(folder.Fd()), &stat); err != nil {
		return err
	}
	device := fmt.Sprintf("/sys/dev/block/%d:%d", unix.Major(stat.Dev), unix.Minor(stat.Dev))
	backingFile, err := os.ReadFile(device + "/loop/backing_file")
	if err != nil {
		return ignoreMissing(err)
	}
	disk, ours := strings.CutPrefix(strings.TrimSpace(string(backingFile)), string(f)+"/")
	if !ours || !chosen(disk) {
		return nil
	}
	return unix.IoctlSetPointerInt(int(folder.Fd()), shutdownRequest, withoutFlush)
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
