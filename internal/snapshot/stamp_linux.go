package snapshot

import (
	"io/fs"
	"syscall"
)

// openFlags open what was a regular file a moment ago, and may be a link or a FIFO now.
const openFlags = syscall.O_RDONLY | syscall.O_NOFOLLOW | syscall.O_NONBLOCK

func stampOf(info fs.FileInfo) stamp {
	stat := info.Sys().(*syscall.Stat_t)
	return stamp{Inode: stat.Ino, Changed: stat.Ctim.Nano()}
}
