seed
# Cargo fetches into the clone of a git dependency, so it needs a copy. Only those that the project names are made.
if [ "$to" = "$private/.cargo/git" ]; then
	for name in $(sed -nE 's/^(source = "git\+|.*git *= *")[^"?#]*\/([[:alnum:]_.-]+)\/?["?#].*/\2/p' \
		Cargo.lock Cargo.toml "$workspace/Cargo.lock" "$workspace/Cargo.toml" | sort -u); do
		find "$from/db" -maxdepth 1 -iname "${name%.git}-*" | while IFS= read -r clone; do
			own=$to/db/${clone##*/}
			[ ! -e "$own" ] || [ "$clone/FETCH_HEAD" -nt "$own/FETCH_HEAD" ] || continue
			mkdir -p "$own" && cp "$clone/config" "$own" && cp -Ruf "$clone/objects" "$clone/refs" "$own"
			cp "$clone/HEAD" "$clone/packed-refs" "$clone/shallow" "$clone/FETCH_HEAD" "$own"
		done
	done 2>/dev/null
fi
