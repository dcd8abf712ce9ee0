# To tell whether a file has changed, git has LFS clean it, and LFS stores a copy in the repository.
# A call that may not write there gets a temporary store.
case ${1-} in
filter-process | clean | status | ls-files)
	if [ -n "${MAREX_READ_ONLY-}" ] && store=$(mktemp -d); then
		find_program
		trap 'rm -rf "$store"' EXIT
		GIT_CONFIG_PARAMETERS="${GIT_CONFIG_PARAMETERS-} 'lfs.storage=$store'" "$found" "$@"
		exit
	fi
	;;
esac
