package risk

// Why some commands cannot work in the jail, and what the user can do instead.
const (
	noPrivilege = "Nothing in the jail can gain privilege or change the system. " +
		"Drop sudo if the command does not need it; otherwise the user can run it in their own terminal."
	noSystemPackages = "System packages cannot be changed from the jail. The user can run this in their own terminal, " +
		"and the jail will see the result; or install into the project instead."
	noGlobalInstall = "Toolchains are read-only in the jail. Install into the project instead, or the user can run this in their own terminal."
	noEngine        = "The container engine's socket is out of the jail's reach. The user can run this in their own terminal, " +
		"and approve localhost:PORT so that the jail can reach a container's port."
	noDevices     = "The jail has no disks or devices. The user can run this in their own terminal."
	noCredentials = "The jail holds none of the user's secrets. If this fails for want of a login, " +
		"the user can add its token to credentials in marex's config, or run it in their own terminal."
	noSSH = "The jail has no SSH keys or agent. " +
		"Use an https:// address, or the user can run this in their own terminal."
)
