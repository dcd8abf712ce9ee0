package risk

const (
	erasesStorage  = "erases a disk, volume or file system"
	changesStorage = "changes disks or mounts"
)

var diskRules = []rule{
	{
		programs: "fdisk sfdisk gdisk sgdisk parted", when: "-l|--list !--delete, * print $",
		level: Medium, why: "lists partitions", instead: noDevices,
		yes: []string{"fdisk -l /dev/sda"}, no: []string{"fdisk /dev/sda"},
	},
	{
		programs: "mkfs mke2fs mkswap mkdosfs mkntfs mkexfatfs newfs wipefs blkdiscard fdisk sfdisk cfdisk gdisk sgdisk cgdisk parted " +
			"lvremove vgremove pvremove lvreduce vgreduce pvcreate nwipe sg_format",
		level: Dangerous, why: erasesStorage, lasting: true,
		yes: []string{"mkfs.ext4 /dev/sda1", "mkfs -t xfs /dev/sdb", "wipefs -a /dev/sda", "parted /dev/sda rm 1", "lvremove vg/lv"},
		no:  []string{"lsblk", "man mkfs"},
	},
	{
		programs: "cryptsetup zfs zpool btrfs mdadm dmsetup nvme hdparm badblocks lvm diskutil ceph rbd rados gluster stratis",
		when: "@destroys, luksFormat|luksErase|luksKillSlot|luksRemoveKey|reencrypt|format|sanitize|labelclear|rollback|remove_all|lvremove|vgremove|pvremove|erase*, " +
			"--zero-superblock|--create|--security-erase|--security-erase-enhanced|--trim-sector-ranges|-w",
		level: Dangerous, why: erasesStorage, instead: noDevices, lasting: true,
		yes: []string{"cryptsetup luksFormat /dev/sda1", "zfs destroy -r tank/x", "mdadm --zero-superblock /dev/sda", "btrfs subvolume delete x"},
		no:  []string{"zfs list", "cryptsetup status x"},
	},
	{
		programs: "mount swapon losetup", when: "$ !-a !--all !-D !--detach-all",
		level: Low, why: onlyReads,
		yes: []string{"mount", "swapon --show"}, no: []string{"mount -a", "mount /dev/sda1 /mnt"},
	},
	{
		programs: "zfs zpool btrfs cryptsetup nvme dmsetup ceph rbd", when: "$|list|ls|status|get|iostat|history|info|df, * list|show|df|usage",
		level: Medium, why: "lists volumes", instead: noDevices,
		yes: []string{"zpool status"}, no: []string{"zpool export tank"},
	},
	{
		programs: "mount umount swapon swapoff losetup blockdev partprobe partx kpartx cryptsetup zfs zpool btrfs mdadm dmsetup nvme hdparm badblocks " +
			"fsck e2fsck tune2fs resize2fs debugfs xfs_repair xfs_growfs fstrim growpart lvm lvcreate lvextend lvresize lvchange lvconvert lvrename " +
			"vgcreate vgextend vgchange pvmove pvresize mknod eject",
		level: High, why: changesStorage, instead: noDevices, lasting: true,
		yes: []string{"mount -o remount,rw /", "umount /data", "swapoff -a", "fsck.ext4 -y /dev/sda1"}, no: []string{"findmnt", "df -h"},
	},
	{
		programs: "dump restore", when: "@device",
		level: High, why: changesStorage, instead: noDevices, lasting: true,
		yes: []string{"restore -rf x.dump /dev/sda1"}, no: []string{"restore x"},
	},
	{
		programs: "restic borg kopia velero duplicity tarsnap snapper timeshift pgbackrest", when: "@destroys|--delete|--delete-all|~expire|~compact !--dry-run",
		level: Dangerous, why: "deletes backups", lasting: true,
		yes: []string{"restic forget --prune", "borg delete repo::old", "velero backup delete x"}, no: []string{"restic snapshots", "borg list"},
	},
}
