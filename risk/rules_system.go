package risk

const changesSystem = "changes the system"

var systemRules = []rule{
	{
		programs: "sudo doas pkexec run0 su runuser sg sudoedit gosu su-exec chroot nsenter",
		level:    High, why: "takes another user's privileges", instead: noPrivilege,
		yes: []string{"sudo ls", "su - root -c id", "/usr/bin/sudo -n true"}, no: []string{"which sudo"},
	},
	{
		programs: "shutdown reboot halt poweroff init telinit kexec",
		level:    Dangerous, why: "stops or restarts the machine", instead: noPrivilege, lasting: true,
		yes: []string{"shutdown -h now", "init 0"}, no: []string{"git init", "./init", "last reboot"},
		when: "!@local",
	},
	{
		programs: "systemctl loginctl", when: "reboot|poweroff|halt|kexec|soft-reboot|rescue|emergency|isolate|suspend|hibernate",
		level: Dangerous, why: "stops or restarts the machine", instead: noPrivilege, lasting: true,
		yes: []string{"systemctl reboot"}, no: []string{"systemctl status reboot"},
	},
	{
		programs: "systemctl loginctl launchctl timedatectl hostnamectl localectl resolvectl",
		when:     "$|status|show|show-*|cat|list|list-*|is-*|get-default",
		level:    Low, why: onlyReads,
		yes: []string{"systemctl status nginx", "systemctl --failed"}, no: []string{"systemctl stop nginx"},
	},
	{
		programs: "service rc-service", when: "$, * status",
		level: Low, why: onlyReads,
		yes: []string{"service nginx status"}, no: []string{"service nginx stop"},
	},
	{
		programs: "systemctl loginctl launchctl service rc-service rc-update update-rc.d chkconfig systemd-run",
		level:    High, why: "starts, stops or changes a system service", instead: noPrivilege, lasting: true,
		yes: []string{"systemctl stop sshd", "service nginx restart"}, no: []string{"systemctl is-active sshd"},
	},
	{
		programs: "kill", when: "~1|~-1, -1 $",
		level: High, why: "signals every process, or the first one",
		yes: []string{"kill -9 -1", "kill 1"}, no: []string{"kill -9 1234", "kill -15 1234", "kill %1"},
	},
	{
		programs: "pkill killall killall5", when: "$, -u|-U|--user, .|.*|sshd|systemd|init|dockerd",
		level: High, why: "signals every process, or the first one",
		yes: []string{"pkill -u me", "killall5"}, no: []string{"pkill -f server.py"},
	},
	{
		programs: "crontab", when: "-l",
		level: Low, why: onlyReads,
		yes: []string{"crontab -l"}, no: []string{"crontab -e"},
	},
	{
		programs: "crontab", when: "-r",
		level: Dangerous, why: "deletes all scheduled jobs", instead: noPrivilege, lasting: true,
		yes: []string{"crontab -r"}, no: []string{"crontab jobs.txt"},
	},
	{
		programs: "crontab at atrm batch",
		level:    High, why: "schedules commands to run outside the jail", instead: noPrivilege, lasting: true,
		yes: []string{"crontab jobs.txt", "echo x | at now"}, no: []string{"crontab -l"},
	},
	{
		programs: "userdel deluser groupdel delgroup",
		level:    Dangerous, why: "deletes an account", instead: noPrivilege, lasting: true,
		yes: []string{"userdel -r bob"}, no: []string{"id bob"},
	},
	{
		programs: "useradd adduser usermod groupadd addgroup groupmod passwd chpasswd gpasswd chsh chage visudo vipw",
		level:    High, why: "changes accounts", instead: noPrivilege, lasting: true,
		yes: []string{"usermod -aG docker me", "passwd root"}, no: []string{"cat /etc/passwd"},
	},
	{
		programs: "sysctl", when: "-w|--write|-p|--load|--system|~*=*",
		level: High, why: changesSystem, instead: noPrivilege, lasting: true,
		yes: []string{"sysctl vm.swappiness=1"}, no: []string{"sysctl -a"},
	},
	{
		programs: "journalctl dmesg", when: "--vacuum-time|--vacuum-size|--vacuum-files|--rotate|--clear|--read-clear|-C",
		level: High, why: "erases system logs", instead: noPrivilege, lasting: true,
		yes: []string{"journalctl --vacuum-time=1s"}, no: []string{"journalctl -u nginx"},
	},
	{
		programs: "date hwclock", when: "-s|--set|--systohc",
		level: High, why: changesSystem, instead: noPrivilege, lasting: true,
		yes: []string{"date -s 2020-01-01"}, no: []string{"date +%s", "date -Iseconds"},
	},
	{
		programs: "hostname", when: "!$",
		level: High, why: changesSystem, instead: noPrivilege, lasting: true,
		yes: []string{"hostname box"}, no: []string{"hostname -f"},
	},
	{
		programs: "ldconfig update-alternatives", when: "-p|--print-cache|--list|--display|--query",
		level: Low, why: onlyReads,
		yes: []string{"ldconfig -p"}, no: []string{"ldconfig"},
	},
	{
		programs: "modprobe insmod rmmod setenforce semanage setsebool aa-disable aa-teardown auditctl grub grub2 update-grub update-initramfs dracut efibootmgr " +
			"bootctl flashrom timedatectl hostnamectl localectl resolvectl ldconfig update-alternatives update-ca-certificates dpkg-reconfigure nixos-rebuild",
		level: High, why: changesSystem, instead: noPrivilege, lasting: true,
		yes: []string{"rmmod kvm", "setenforce 0", "grub-install /dev/sda"}, no: []string{"lsmod"},
	},
	{
		programs: "gpg ssh-add", when: "--delete-secret-keys|--delete-secret-and-public-keys|--delete-keys|-D",
		level: High, why: "deletes keys",
		yes: []string{"gpg --delete-secret-keys me", "ssh-add -D"}, no: []string{"gpg --list-keys"},
	},
	{
		programs: "virsh vboxmanage vagrant multipass lxc incus qm pct machinectl", when: "@destroys|~undefine|~unregistervm",
		level: Dangerous, why: "deletes a virtual machine or its storage", lasting: true,
		yes: []string{"virsh undefine vm", "vagrant destroy -f"}, no: []string{"vagrant status"},
	},
	{
		programs: "make just task rake", when: "~destroy*|~nuke*|~wipe*|~drop*db|~db*drop|~deploy|~publish|~uninstall|~db*reset|~reset*db",
		level: High, why: "runs a task whose name says that it deletes or publishes",
		yes: []string{"make destroy", "just db-reset", "make deploy"}, no: []string{"make clean", "make test-delete", "make -j4"},
	},
	{
		programs: unlisted, when: "@erases !@local",
		level: High, why: "has a subcommand that deletes",
		yes: []string{"somecloud servers delete web", "newpaas apps:destroy"}, no: []string{"somecloud list delete", "./todo delete 3", "python cli.py delete 3"},
	},
}
