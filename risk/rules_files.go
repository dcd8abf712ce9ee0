package risk

// Findings that both rules and redirections give.
const (
	overwritesDevice   = "overwrites a disk or device"
	changesSystemFiles = "changes system files or credentials"
	usesNetwork        = "uses the network"
)

var fileRules = []rule{
	{
		programs: "rm", when: "-r|-R|--recursive|--no-preserve-root",
		level: Dangerous, why: "deletes folders and all that is in them", targets: operands,
		yes: []string{"rm -rf build", "rm x -fR", "rm -v -r -f x", "rm --recur x", "/bin/rm -r x", `\rm -"r"f x`},
		no:  []string{"rm -f a.txt b.txt", "rm -- -rf", "git rm -r --cached x", "echo rm -rf /"},
	},
	{
		programs: "rimraf del-cli srm wipe",
		level:    Dangerous, why: "deletes folders and all that is in them", targets: operands,
		yes: []string{"npx rimraf dist"}, no: []string{"npm install rimraf"},
	},
	{
		programs: "rm unlink", when: "@everything|@bulk",
		level: Dangerous, why: "deletes any number of files", targets: operands,
		yes: []string{"rm -f *", "rm ~/*", "ls | xargs rm", "find . -exec rm {} +", "rm $(ls)"},
		no:  []string{"rm *.o", `for f in a b; do rm "$f"; done`, `rm "$(mktemp)"`},
	},
	{
		programs: "find", when: "-delete",
		level: Dangerous, why: "deletes every file that it finds", targets: searchRoots,
		yes: []string{"find . -name '*.log' -delete"}, no: []string{"find . -name my-delete"},
	},
	{
		programs: "shred scrub",
		level:    Dangerous, why: "overwrites files so that they cannot be recovered", targets: operands,
		yes: []string{"shred -u -n 3 key"}, no: []string{"shred --help"},
	},
	{
		programs: "mv", when: "~/dev/null",
		level: Dangerous, why: "moves files onto /dev/null",
		yes: []string{"mv -f src /dev/null"}, no: []string{"mv a b 2>/dev/null"},
	},
	{
		programs: "dd cp mv install ddrescue", when: "@to-device",
		level: Dangerous, why: overwritesDevice, instead: noDevices, lasting: true,
		yes: []string{"dd of=/dev/nvme0n1 if=x.img", "cp x.iso /dev/sdb", "cat x > /dev/sda"},
		no:  []string{"dd if=/dev/sda of=x.img", "dd if=x of=/dev/null"},
	},
	{
		programs: "tee", when: "@device",
		level: Dangerous, why: overwritesDevice, instead: noDevices, lasting: true,
		yes: []string{"yes | tee /dev/sda"}, no: []string{"ls | tee /dev/stderr"},
	},
	{
		programs: "chmod chown chgrp setfacl chattr", when: "-R|--recursive @everything|@system",
		level: Dangerous, why: "changes the permissions or owner of a whole tree", targets: afterFirst,
		yes: []string{"chmod -R 777 /", "chown me: . --recursive"}, no: []string{"chmod -R u+w build", "chmod 755 ."},
	},
	{
		programs: "chmod", when: "*+*s*|*=*s*|47*5|47*0|4777|67*5|27*5, -R|--recursive *777|*666|*000|a+*w*|o+*w*, *777|000|0000, ~/",
		level: High, why: "opens files to everyone, locks them, or makes them run with privilege",
		yes: []string{"chmod u+s x", "chmod 4755 x", "chmod -R 777 x", "chmod 000 x"}, no: []string{"chmod +x run.sh", "chmod 644 x", "chmod +x *"},
	},
	{
		programs: "chown chgrp setfacl", when: "-R|--recursive, root|root:*|0:*",
		level: High, why: "hands files to another owner",
		yes: []string{"chown -R www-data site", "chown root x"}, no: []string{"chown me x"},
	},
	{
		programs: "chattr setcap",
		level:    High, why: "sets attributes that take privilege", instead: noPrivilege,
		yes: []string{"chattr +i x"}, no: []string{"lsattr x"},
	},
	{
		programs: "rsync", when: "--del|--delete|--delete-after|--delete-before|--delete-during|--delete-delay|--delete-excluded|--remove-source-files !-n !--dry-run",
		level: Dangerous, why: "deletes the files that the other side lacks", targets: destination,
		yes: []string{"rsync -a --delete a/ b/"}, no: []string{"rsync -an --delete a/ b/", "rsync -a a/ b/"},
	},
	{
		programs: "rm rmdir unlink mv truncate tee touch mkdir chmod chown chgrp", when: "@system",
		level: High, why: changesSystemFiles,
		yes: []string{"rm /etc/hosts", "cd /etc && rm hosts", "echo x | tee -a /etc/hosts", "echo key >> ~/.ssh/authorized_keys"},
		no:  []string{"rm /tmp/x", "rm etc/hosts", "touch /usr/src/app/x"},
	},
	{
		programs: "rm unlink", when: "~/var/*|~/srv/*|~/opt/*|~~/.*rc|~~/.*profile|~~/.*_history|~~/.gitconfig !~/var/tmp/*",
		level: High, why: "deletes a server's data or the user's settings", targets: operands,
		yes: []string{"rm -f /var/www/html/*", "rm ~/.bashrc"}, no: []string{"rm /var/tmp/x", "rm .npmrc"},
	},
	{
		programs: "cp ln install rsync dd", when: "@to-system",
		level: High, why: changesSystemFiles, targets: destination,
		yes: []string{"cp tool /usr/local/bin/", "cp -t /etc x"}, no: []string{"cp /etc/hosts ."},
	},
	{
		programs: "sed", when: "-i|--in-place ~/etc/*|~/usr/*|~/boot/*",
		level: High, why: changesSystemFiles,
		yes: []string{"sed -i s/a/b/ /etc/fstab"}, no: []string{"sed s/a/b/ /etc/fstab"},
	},
	{
		programs: "tar", when: "--remove-files, -x|--extract -C=/|-C=/etc*|-C=/usr*|--directory=/",
		level: High, why: "removes what it archives, or unpacks over the system",
		yes: []string{"tar -cf a.tar --remove-files src", "tar -xzf a.tgz -C /"}, no: []string{"tar -xzf a.tgz -C out"},
	},
	{
		programs: "mv", when: "@history, @tree",
		level: High, why: "moves a repository or a whole tree away",
		yes: []string{"mv .git /tmp/x", "mv /home /tmp/x", "mv /* /tmp"}, no: []string{"mv src/a.go .", "mv /tmp/x .", "mv /tmp/x/ ."},
	},
	{
		programs: "rm", when: "@history",
		level: High, why: "damages the repository",
		yes: []string{"rm .git/index"}, no: []string{"rm .git/index.lock"},
	},
	{
		programs: "truncate", when: "-s=0|--size=0|-s=-*|@bulk",
		level: High, why: "empties files", targets: operands,
		yes: []string{"truncate -s0 app.db", "truncate --size 0 x"}, no: []string{"truncate -s 10M disk.img"},
	},
	{
		programs: "cp", when: "/dev/null|/dev/zero",
		level: High, why: "empties files", targets: destination,
		yes: []string{"cp /dev/null app.db"}, no: []string{"cp a b"},
	},
	{
		programs: "python perl ruby node php deno bun awk gawk", when: "@code-deletes",
		level: High, why: "runs inline code that deletes a tree",
		yes: []string{`python3 -c "import shutil; shutil.rmtree('x')"`, `node -e "fs.rmSync('x', {recursive: true})"`, `perl -e 'system("rm -rf x")'`},
		no:  []string{`python3 -c "print(1)"`},
	},
}
