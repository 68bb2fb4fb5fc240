"""Tells local file systems from network ones, on which processes cannot share mapped memory."""

from pathlib import Path

import psutil

_LOCAL_FILE_SYSTEMS = {"bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "jfs", "ufs", "xfs", "zfs"}
_LOCAL_FILE_SYSTEMS |= {"apfs", "hfs", "exfat", "ntfs3", "vfat", "overlay", "ramfs", "rootfs", "tmpfs"}


def is_on_local_file_system(path: Path) -> bool:
    """An unknown file system counts as a network one, which is the safe assumption."""
    path = path.resolve()
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
    # Of two mounts on one directory, the later hides the earlier.
    nearest = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return nearest is not None and nearest.fstype in _LOCAL_FILE_SYSTEMS
