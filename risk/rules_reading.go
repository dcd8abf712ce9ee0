package risk

const onlyReads = "only reads"

// readingRules come last, so that any other finding about a program wins.
var readingRules = []rule{
	{
		programs: "ls dir vdir cat tac head tail less more nl wc cut paste join comm cmp diff diff3 colordiff tr rev fold fmt expand unexpand column pr tsort " +
			"grep egrep fgrep zgrep zcat bzcat xzcat zstdcat zless zipinfo ag ack look jq bat eza exa tokei cloc strings od hexdump hd base32 base64 " +
			"md5sum md5 sha1sum sha224sum sha256sum sha384sum sha512sum shasum b2sum cksum sum stat file du df readlink realpath basename dirname namei " +
			"pwd which whereis whatis apropos man locate lsattr getfacl getcap nm objdump readelf size ldd c++filt addr2line pkg-config ffprobe identify pdfinfo",
		level: Low, why: onlyReads,
		yes: []string{"ls -la", "cat a | grep -n b | wc -l", "/usr/bin/head -5 x", "jq . x.json 2>/dev/null", "diff <(ls a) <(ls b)"},
		no:  []string{"./ls", "cat a > b", "ls >> /tmp/x", "PATH=. ls", "cat $(touch x)", "LS"},
	},
	{
		programs: "whoami id groups who w users last logname uname arch hostname nproc uptime free vmstat ps pstree pgrep pidof top lsof lscpu lsblk lsmod lspci lsusb " +
			"lsb_release findmnt blkid netstat ss getconf getent locale printenv tty date cal sysctl journalctl dmesg apt-cache dpkg-query nvidia-smi tput clear",
		level: Low, why: onlyReads,
		yes: []string{"uname -a", "ps aux", "date +%F"}, no: []string{"date -s now"},
	},
	{
		programs: "echo printf true false : test [ expr seq yes sleep bc factor numfmt cd pushd popd dirs read mapfile readarray set unset shift shopt getopts " +
			"exit return break continue wait jobs type hash help history ulimit umask alias unalias trap eval export compgen",
		level: Low, why: "changes no file",
		yes: []string{"cd src && echo hi", "set -e; [ -f x ] || exit 1", "eval 'ls -l'"}, no: []string{"echo hi > x", "trap 'touch x' EXIT"},
	},
	{
		programs: "env command builtin exec nohup setsid busybox timeout nice ionice stdbuf watch xargs",
		level:    Low, why: "changes no file itself",
		yes: []string{"env", "command -v rm", "timeout 5 ls", "ls | xargs wc -l"}, no: []string{"env make", "ls | xargs touch"},
	},
	{
		programs: "sh bash dash zsh", when: "-c|-n",
		level: Low, why: "changes no file itself",
		yes: []string{"bash -lc 'ls | wc -l'", "sh -n x.sh"}, no: []string{"bash x.sh", "bash x.sh -c", "sh -c make"},
	},
	{
		programs: "find", when: "!-fprint !-fprint0 !-fprintf !-fls",
		level: Low, why: onlyReads,
		yes: []string{"find . -name '*.go'", `find . -exec grep -l x {} \;`}, no: []string{"find . -fprint x", "find . -exec touch {} +"},
	},
	{
		programs: "rg fd fdfind", when: "!--pre !--hostname-bin",
		level: Low, why: onlyReads,
		yes: []string{"rg -n x", "fd -e go"}, no: []string{"rg --pre ./x y", "fd -x touch"},
	},
	{
		programs: "sed", when: "-i|--in-place|-f|--file|@sed-acts",
		level: Medium, why: "changes files",
		yes: []string{"sed -i s/a/b/ x", "sed -Ei.bak s/a/b/ x", "sed --in-pl s/a/b/ x", "sed -n 'w out' x", "sed 's/a/b/w out' x", "sed '1e ls' x"},
		no:  []string{"sed s/a/b/ x"},
	},
	{
		programs: "sed",
		level:    Low, why: onlyReads,
		yes: []string{"sed -n '1,20p' x", "sed -e 's/a/we /g' x", "sed -n '/new /p' x"},
		no:  []string{"sed -i s/a/b/ x"},
	},
	{
		programs: "awk gawk mawk nawk", when: "!-i !-f !--file !--include !@awk-acts",
		level: Low, why: onlyReads,
		yes: []string{`awk -F: '$3 > 100 {print $1 " > " $2}' x`, `awk '{print ($1 > 2)}'`},
		no:  []string{`awk '{print > "out"}' x`, `awk 'BEGIN{system("ls")}'`, `awk '{print | "sh"}'`, "gawk -i inplace 1 x"},
	},
	{
		programs: "sort tree shuf iconv", when: "!-o !--output !--compress-program",
		level: Low, why: onlyReads,
		yes: []string{"sort -rn x", "tree -L 2"}, no: []string{"sort -uo x x", "tree -o x"},
	},
	{
		programs: "uniq xxd", when: "$, * $",
		level: Low, why: onlyReads,
		yes: []string{"uniq -c", "xxd -l 64 x"}, no: []string{"uniq a b", "xxd -r a b"},
	},
	{
		programs: "yq", when: "!-i !--inplace !--in-place !-s !--split-exp",
		level: Low, why: onlyReads,
		yes: []string{"yq .a x.yml"}, no: []string{"yq -i .a=1 x.yml"},
	},
	{
		programs: "tee", when: "@sinks",
		level: Low, why: onlyReads,
		yes: []string{"ls | tee /dev/stderr"}, no: []string{"ls | tee x"},
	},
	{
		programs: "tar", when: "-t|--list|tf|tvf|tzf|tzvf|tvzf|ztf|ztvf|tjf|tJf !-x !-c !-I !--to-command !--use-compress-program !--checkpoint-action",
		level: Low, why: onlyReads,
		yes: []string{"tar -tzf x.tgz", "tar tvf x.tar"}, no: []string{"tar -xf x.tar", "tar czf x.tgz t"},
	},
	{
		programs: "unzip", when: "-l|-p|-t|-Z",
		level: Low, why: onlyReads,
		yes: []string{"unzip -l x.zip"}, no: []string{"unzip x.zip"},
	},
	{
		programs: "gzip gunzip bzip2 bunzip2 xz unxz zstd", when: "-c|--stdout|-l|--list|-t|--test, $",
		level: Low, why: onlyReads,
		yes: []string{"gzip -dc x.gz"}, no: []string{"gzip x"},
	},
	{
		programs: "rm rmdir unlink mv cp ln mkdir touch install chmod chown tee patch truncate",
		level:    Medium, why: "changes files",
		yes: []string{"rm a.txt b.txt", "mkdir -p x"}, no: []string{"rm -r x"},
	},
}
