# marex generated this launcher. It prepares the jail's private home for a program, and then runs the program.

# These name the cache that was seeded last: the host's folder, and the private one.
from= to=

# find_program sets found to the next program of this name on PATH.
find_program() {
	rest=$PATH:
	while [ -n "$rest" ]; do
		found=${rest%%:*}/$program rest=${rest#*:}
		case $found in */launchers-????????/"$program") continue ;; esac
		[ -f "$found" ] && [ -x "$found" ] && return
	done
	echo "$program: not found" >&2
	exit 127
}

# refresh DEPTH STEPS PART... runs the steps, which fill the private cache $to from the host's
# cache $from, unless no part has changed since the last time. What fails is left for the tool to download.
refresh() (
	depth=$1 steps=$2 stamp=$to/.seeded
	shift 2
	[ -e "$stamp" ] && [ -z "$(find "$@" -maxdepth "$depth" -newer "$stamp" -print -quit)" ] && exit
	mkdir -p "$to" && exec 9>>"$to/.seeding" && cd "$from" || exit
	flock 9
	: >"$stamp.new"
	# A link to something that the host has removed would keep the tool from downloading it again.
	[ -e "$stamp" ] && find "$to" -xtype l -delete
	eval "$steps"
	set -f
	for name in $drop; do find "$to" -type l -name "$name" -delete; done
	for name in $rewritten; do find "$to" -type l -name "$name" -exec sh -c "$make_copies" sh {} +; done
	mv "$stamp.new" "$stamp"
) 2>/dev/null </dev/null

# Replaces each link among its arguments by a copy of the file.
make_copies='for link; do cp -L "$link" "$link.copy" && mv "$link.copy" "$link"; done'

mirror() { mkdir -p "$to/$1" && cp -Rsn "$from/$1/." "$to/$1"; }

copy_files() {
	if [ -d "$1" ]; then
		mkdir -p "$to/$1" && cp -Ru "$1/." "$to/$1"
	elif [ ! -e "$to/$1" ] || [ "$1" -nt "$to/$1" ]; then
		# The log of an SQLite database would corrupt the new copy.
		mkdir -p "$(dirname "$to/$1")" && cp "$1" "$to/$1.copy" && rm -f "$to/$1-wal" "$to/$1-shm" && mv "$to/$1.copy" "$to/$1"
	fi
}

# link FOLDER GLOBS starts ln once for each folder, not for each entry.
link() (
	part=$1
	cd "$part" || exit
	set -f
	set -- $2
	set +f
	for glob; do
		glob=./$glob
		for folder in ${glob%/*}; do
			for entry in "$folder"/${glob##*/}; do
				[ ! -e "$entry" ] || [ -e "$to/$part/$entry" ] || printf '%s\0' "$from/$part/$entry"
			done | xargs -0r sh -c 'mkdir -p "$0" && ln -s "$@" "$0"' "$to/$part/$folder"
		done
	done
)

# offer FILE NAME puts a copy of a generated config file in the private home, unless a command has written its own.
offer() {
	if [ -s "$1" ] && ! cmp -s "$1" "$private/$2" && { [ ! -e "$private/$2" ] || cmp -s "$private/$2" "$private/$2.offered"; }; then
		cp "$1" "$private/$2" && cp "$1" "$private/$2.offered"
	fi
}

