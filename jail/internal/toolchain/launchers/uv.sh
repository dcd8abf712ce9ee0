seed
# The jail refuses a hard link from a cache into the workspace, and uv would warn of that each time.
export UV_LINK_MODE="${UV_LINK_MODE:-copy}"

# uv cannot install an unpacked wheel through a symlink to its folder, and mirroring them all would take minutes.
# So only those are mirrored that the command or the project names, with those that they require.
new_names() { tr -cs 'A-Za-z0-9._-' '\n' | tr 'A-Z._' 'a-z--' | sort -u | grep -vxFf "$to/.mirrored"; }

mirror_wheels() {
	for name; do
		for wheel in "$to"/wheels-v*/pypi/"$name"/* "$to"/wheels-v*/index/*/"$name"/* "$to"/sdists-v*/pypi/"$name"/*/*/* "$to"/sdists-v*/index/*/"$name"/*/*/*; do
			[ -L "$wheel" ] && cd -P "$wheel" || continue
			case $PWD in "$from"/archive-v*) own=$to${PWD#"$from"} ;; *) continue ;; esac
			[ -e "$own" ] || { mkdir -p "$own.$$" && cp -Rs "$PWD/." "$own.$$" && mv -T "$own.$$" "$own"; }
			sed -n '/^$/q; /extra *==/d; s/^Requires-Dist: //p' ./*.dist-info/METADATA
		done
	done
}

[ -z "$to" ] || (
	[ "$to/.mirrored" -nt "$to/.seeded" ] || echo >"$to/.mirrored"
	names=$({
		echo "$@"
		cat pyproject.toml requirements*.txt "$workspace/pyproject.toml"
		grep -h '^name = ' uv.lock "$workspace/uv.lock"
		for file; do case $file in *.txt | *.in) cat "$file" ;; esac; done
	} | new_names)
	while [ -n "$names" ]; do
		required=$(mirror_wheels $names)
		echo "$names" >>"$to/.mirrored" || break
		names=$(echo "$required" | new_names)
	done
) 2>/dev/null </dev/null
