#!/usr/bin/env bash
# git runs this in place of ssh, ssh-keygen and gpg. marex runs the real ones outside the jail, where the keys are.

fail() {
	printf 'marex: %s\n' "$1" >&2
	exit 255
}

request() {
	{ exec 3<>/dev/tcp/PROXY; } 2>/dev/null || fail "this call has no network, and so cannot use the user's keys"
	printf '%s\0' '' "$@" >&3
}

answer() {
	IFS= read -r -u 3 refusal || fail "the request got no answer"
	[[ -z $refusal ]] || fail "$refusal"
}

# sign FORMAT KEY turns the object on stdin into its signature.
sign() {
	request sign "$1" "$2"
	{ cat && printf '\0'; } >&3
	answer
	cat <&3
}

case $1 in
ssh)
	port=
	while shift && (($# > 2)); do
		[[ $1 == -p ]] && port=$2
	done
	request ssh "$1" "$port" "$2" "${GIT_PROTOCOL-}" "$PWD"
	answer
	{ cat && printf 0003; } <&0 >&3 2>/dev/null &
	exec cat <&3 2>/dev/null
	;;
-Y)
	# -Y sign -n git -f KEY [-U] FILE. A command can use a private key of its own by itself.
	key=$6 file=${!#}
	if [[ $2 != sign ]] || { [[ $key != "$HOME"/.ssh/* && -r $key && -f ${key%.pub} ]] && grep -qs 'PRIVATE KEY' -- "${key%.pub}"; }; then
		exec ssh-keygen "$@"
	elif [[ $key == */.git_signing_key_tmp* ]]; then
		key=key::$(<"$key")
	elif [[ $key == "$HOME"/* ]]; then
		key="~${key#"$HOME"}"
	fi
	sign ssh "$key" <"$file" >"$file.sig"
	;;
*)
	# --status-fd=2 -bsau KEY. With GNUPGHOME, a command has a keyring of its own.
	[[ $2 == -bsau && -z ${GNUPGHOME-} ]] || exec gpg "$@"
	sign openpgp "$3" && printf '\n[GNUPG:] SIG_CREATED \n' >&2
	;;
esac
