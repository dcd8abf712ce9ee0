# With no terminal, an editor would wait until the call times out. The text is then accepted as it is.
if (exec </dev/tty) 2>/dev/null; then
	exec sh -c "$user_editor"' "$@"' "$user_editor" "$@"
fi
echo "marex: no terminal for an editor, so ${1##*/} was left as it is. Pass the text another way, as with git commit -m or GIT_SEQUENCE_EDITOR." >&2
exit 0
