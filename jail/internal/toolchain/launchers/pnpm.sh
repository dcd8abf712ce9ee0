# pnpm notes its store in node_modules/.modules.yaml, and refuses to go on with another. So the
# note names the private store while pnpm installs, and the host's store the rest of the time.
offer "${npmrc-}" .npmrc
unset npm_config_globalconfig
export npm_config_update_notifier=false pnpm_config_update_notifier=false
# Its locks would go in a folder of /tmp that the host's pnpm has made.
export XDG_RUNTIME_DIR="${XDG_RUNTIME_DIR:-$private/.cache/run}"
[ -d "$XDG_RUNTIME_DIR" ] || mkdir -p -m 700 "$XDG_RUNTIME_DIR"

installs= folder=. previous=
for argument; do
	case $previous in -C | --dir) folder=$argument ;; esac
	case $argument in
	run | exec) [ -n "$installs" ] || break ;;
	--dir=*) folder=${argument#*=} ;;
	--store-dir*) own_store=yes ;;
	add | install | i | ci | install-test | it | remove | rm | uninstall | un | update | up | upgrade | link | ln | unlink | prune | dedupe | \
		rebuild | rb | import | fetch | deploy | patch | patch-commit | patch-remove | approve-builds | licenses | store | dlx | create) installs=yes ;;
	esac
	previous=$argument
done

# each_folder COMMAND runs the command for the project's folder, and for each above it in the workspace.
each_folder() {
	at=$(cd "$folder" 2>/dev/null && pwd -P) || return
	while [ -n "$at" ]; do
		"$1" "$at"
		[ "$at" != "$workspace" ] || break
		at=${at%/*}
	done
}

read_store() {
	! grep -qsE '^(store-dir *=|storeDir:)' "$1/.npmrc" "$1/pnpm-workspace.yaml" || own_store=yes
	[ -f "$1/node_modules/.modules.yaml" ] || return
	noted=$(sed -nE "s|^ *\"?storeDir\"?: *[\"']?(.*)/v[0-9]+[\"',]*\$|\\1|p" "$1/node_modules/.modules.yaml")
	case $noted in "" | "$private"/*) ;; *) host_store=$noted ;; esac
}

write_store() {
	[ -f "$1/node_modules/.modules.yaml" ] || return
	replacement=$(printf %s "$store" | sed 's/[\\"]/\\&/g; s/[\\&|]/\\&/g')
	sed -i -E "s|^( *\"?storeDir\"?:).*(/v[0-9]+)[\"']?(,?)\$|\\1 \"$replacement\\2\"\\3|" "$1/node_modules/.modules.yaml"
}

each_folder read_store
if [ -z "${own_store-}" ]; then
	store=$private/.local/share/pnpm/store
	# The store is made of symlinks, which a hard link would carry into node_modules.
	export pnpm_config_store_dir="$store" pnpm_config_package_import_method=copy
	# pnpm 10 reads npm's variables, which a real npm would warn of. So only an install gets these.
	[ -z "$installs" ] && [ "$program" != pnpx ] || export npm_config_store_dir="$store" npm_config_package_import_method=copy
	if [ -n "$installs" ]; then
		seed
		find_program
		trap 'store=$host_store; each_folder write_store' EXIT
		trap : HUP INT TERM
		each_folder write_store
		"$found" "$@"
		exit
	fi
	# An install that pnpm began by itself, before a script, would meet the host's store.
	export pnpm_config_verify_deps_before_run="${pnpm_config_verify_deps_before_run:-warn}"
fi
