# marex generated this launcher. It fills the jail's private cache from the
# host's read-only one, and then runs the real program.
if [ ! -e "$to/.seeded" ] || changed; then
	{
		mkdir -p "$to" && cp -Rsn "$from/$linked" "$to"
		cp -Ru "$from/$copied" "$to"
		touch "$to/.seeded"
	} 2>/dev/null
fi

set -f
IFS=:
for folder in $PATH; do
	if [ "$folder" != "$here" ] && [ -f "$folder/$program" ] && [ -x "$folder/$program" ]; then
		exec "$folder/$program" "$@"
	fi
done
echo "$program: not found" >&2
exit 127
