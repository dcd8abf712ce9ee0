# In a user namespace root's files seem to belong to nobody, and ssh refuses to include such a
# file. So it gets copies, in which Include leads to the other copies.
copies=$private/.cache/ssh-config

copy_config() {
	[ -f "$1" ] && [ "$2" -lt 8 ] || return
	mkdir -p "$copies${1%/*}"
	copies=$copies awk 'tolower($1) == "include" {
		for (i = 2; i <= NF; i++) { gsub(/"/, "", $i); $i = "\"" ENVIRON["copies"] ($i ~ /^\// ? "" : "/etc/ssh/") $i "\"" }
	} 1' "$1" >"$copies/.$$" && mv "$copies/.$$" "$copies$1"
	for included in $(cd /etc/ssh && awk 'tolower($1) == "include" { for (i = 2; i <= NF; i++) { gsub(/"/, "", $i); print ($i ~ /^\// ? "" : "/etc/ssh/") $i } }' "$1"); do
		copy_config "$included" $(($2 + 1))
	done
}

if [ -f /etc/ssh/ssh_config ] && [ "$(stat -Lc %u /etc/ssh/ssh_config)" != 0 ]; then
	(
		umask 077
		copy_config /etc/ssh/ssh_config 0
		find "$copies/etc" -type f | while IFS= read -r copy; do [ -e "${copy#"$copies"}" ] || rm "$copy"; done
	)
	set -- -F "$copies/etc/ssh/ssh_config" "$@"
fi
