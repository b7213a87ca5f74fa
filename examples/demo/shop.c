/* Has SQLite load, index and query a shop's orders. `make demo` profiles this. */

#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

static void run(sqlite3 *database, const char *sql) {
    if (sqlite3_exec(database, sql, NULL, NULL, NULL) != SQLITE_OK) {
        fprintf(stderr, "shop: %s\n", sqlite3_errmsg(database));
        exit(1);
    }
}

int main(void) {
    sqlite3 *database;
    sqlite3_open(":memory:", &database);
    run(database, "CREATE TABLE orders AS"
                  " WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 600000)"
                  " SELECT id, printf('customer %x', id * 7919 % 50021) AS customer, id % 997 AS price FROM n");
    run(database, "CREATE INDEX by_customer ON orders(customer)");
    run(database, "SELECT customer, sum(price) AS spent FROM orders GROUP BY customer ORDER BY spent DESC LIMIT 10");
    run(database, "SELECT count(*) FROM orders WHERE customer LIKE '%ab%' OR upper(customer) GLOB '*F0*'");
    return sqlite3_close(database);
}
