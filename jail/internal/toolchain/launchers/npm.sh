seed
# npm is set to prefer its cache, which would pass an old version off as the newest.
case " $* " in
*"@latest "* | *"@next "* | " update "* | " up "* | " upgrade "*) export npm_config_prefer_offline=false ;;
esac
