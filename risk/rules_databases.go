package risk

const (
	databaseClients = "psql pgcli mysql mariadb mycli sqlite litecli duckdb sqlcmd sqlplus isql usql cockroach clickhouse clickhouse-client cqlsh " +
		"mongo mongosh redis-cli valkey-cli keydb-cli cypher-shell snowsql trino beeline influx bq turso wrangler"
	// bareStatements are the first words of statements that were meant for a client's prompt.
	bareStatements = "drop delete update alter flushall flushdb"
	migrationTools = "prisma rails rake artisan manage.py django-admin flask alembic flyway liquibase knex sequelize sequelize-cli typeorm drizzle-kit " +
		"diesel sqlx sea-orm-cli goose migrate dbmate atlas sqitch mix console dotnet dotnet-ef supabase hasura dbt wp drush mikro-orm"
	dropsDatabase = "deletes a database, a table or all its rows"
)

var databaseRules = []rule{
	{
		programs: migrationTools, when: "test|generate|g|new|create|make:*|makemigrations|revision",
		level: Medium, why: "runs tests or generates code",
		yes: []string{"rails generate migration drop", "dotnet test --filter reset"}, no: []string{"rails db:drop"},
	},
	{
		programs: databaseClients + " " + bareStatements, when: "@drops",
		level: Dangerous, why: dropsDatabase, lasting: true,
		yes: []string{
			`psql -c "DROP TABLE users"`, `mysql -e'truncate table t'`, "sqlite3 a.db <<EOF\nDELETE FROM t;\nEOF", "echo 'drop database x' | psql",
			"redis-cli -n 1 flushall", `mongosh --eval 'db.users.deleteMany({})'`, "DROP TABLE users", `psql -c "delete from t where 1=1"`,
		},
		no: []string{`psql -c "SELECT * FROM dropdown"`, `psql -c "DELETE FROM t WHERE id = 1"`, `psql -c "SELECT 'drop table x'"`, "grep 'DROP TABLE' x.sql"},
	},
	{
		programs: databaseClients + " " + bareStatements, when: "@alters",
		level: High, why: "rewrites every row, or changes a schema, an account or a server", lasting: true,
		yes: []string{`psql -c "UPDATE t SET a = 1"`, `mysql -e "ALTER TABLE t DROP COLUMN a"`, "redis-cli shutdown nosave"},
		no:  []string{`psql -c "UPDATE t SET a = 1 WHERE id = 2"`, "redis-cli get x"},
	},
	{
		programs: "redis-cli valkey-cli", when: "~del|~DEL|~unlink|~UNLINK @bulk",
		level: Dangerous, why: dropsDatabase, lasting: true,
		yes: []string{"redis-cli keys '*' | xargs redis-cli del"}, no: []string{"redis-cli del x"},
	},
	{
		programs: "truncate", when: "!$ !-s !--size !-r !--reference",
		level: Dangerous, why: dropsDatabase, lasting: true,
		yes: []string{"TRUNCATE TABLE users"}, no: []string{"truncate -s 1M table"},
	},
	{
		programs: "dropdb dropuser pg_dropcluster pg_resetwal",
		level:    Dangerous, why: dropsDatabase, lasting: true,
		yes: []string{"dropdb app"}, no: []string{"createdb app"},
	},
	{
		programs: "mysqladmin mariadb-admin pg_restore mongorestore nodetool", when: "~drop|~shutdown|~decommission|~removenode|~truncate*|--clean|-c|--drop",
		level: Dangerous, why: dropsDatabase, lasting: true,
		yes: []string{"mysqladmin -u root drop app", "pg_restore --clean -d app x.dump", "mongorestore --drop"}, no: []string{"mysqladmin ping"},
	},
	{
		programs: migrationTools,
		when: "~db:drop*|~db:reset|~db:purge|~db:wipe|~db:truncate_all|~db:schema:load|~db:migrate:reset|~db:seed:replant|~db:migrate:undo:all, " +
			"~migrate:fresh|~migrate:refresh|~migrate:reset|~schema:drop|~schema:fresh|~*:database:drop|~*:schema:drop|~ecto.drop|~ecto.reset, " +
			"~flush|~reset_db|~reset|~drop|~drop-all|~dropAll|~sql-drop|~sql:drop, --force-reset|--accept-data-loss, " +
			"~downgrade ~base, ~migrate ~zero, ~migrate:rollback --all, schema|db clean, site empty",
		level: Dangerous, why: "drops a database's tables or data", lasting: true,
		yes: []string{
			"npx prisma migrate reset", "bundle exec rails db:drop", "php artisan migrate:fresh", "python manage.py flush", "uv run alembic downgrade base",
			"dotnet ef database drop", "supabase db reset", "yarn prisma db push --force-reset", "bin/rails db:reset",
		},
		no: []string{"npx prisma generate", "rails db:migrate", "python manage.py migrate", "alembic upgrade head", "dotnet clean", "rake clean"},
	},
	{
		programs: "mvn mvnw gradle gradlew", when: "~flyway:clean|~*flywayClean|~*dropAll",
		level: Dangerous, why: "drops a database's tables or data", lasting: true,
		yes: []string{"./gradlew flywayClean"}, no: []string{"mvn clean"},
	},
	{
		programs: "flyway", when: "~clean",
		level: Dangerous, why: "drops a database's tables or data", lasting: true,
		yes: []string{"flyway -url=x clean"}, no: []string{"flyway info"},
	},
	{
		programs: migrationTools,
		when: "~down|~down-to|~downgrade|~rollback*|~*:rollback|~*.rollback|~*:down|~*:undo|~*:revert|~*:redo|~undo|~revert|~redo|~schema:sync|--full-refresh, " +
			"migrate deploy, push --force",
		level: High, why: "takes back or deploys database migrations", lasting: true,
		yes: []string{"alembic downgrade -1", "rails db:rollback", "npx knex migrate:down", "goose down", "diesel migration redo"}, no: []string{"goose up"},
	},
}
