#include <stdio.h>

#include "sqlite3.h"

static const char *SCRIPT =
    "create table sales(id integer primary key, shop int, item text, price real);"
    "with recursive n(i) as (select 1 union all select i + 1 from n where i < 30000)"
    "  insert into sales select i, i * 7919 % 500, printf('item-%x', i * i % 9001), i * 31 % 997 / 4.0 from n;"
    "create index by_item on sales(item, shop);"
    "create table shops as select shop, count(*) as sales, avg(price) as mean from sales group by shop;"
    "select count(*), sum(price) from sales join shops using (shop) where price > mean;"
    "select item, count(*) as n from sales where item like '%a_1%' group by item order by n desc, item limit 3;"
    "select count(*) from sales a join sales b on a.item = b.item and a.id < b.id;"
    "update sales set price = round(price * 1.07, 2), item = upper(item) where id % 3 = 0;"
    "delete from sales where shop % 5 = 0;"
    "select max(total) from (select sum(price) over (partition by shop order by id) as total from sales);"
    "select length(json_group_array(json_object('item', item, 'price', price))) from sales;"
    "pragma integrity_check;";

// A database in memory needs nothing of a file system, but SQLite wants one to be registered.
static int no_randomness(sqlite3_vfs *system, int size, char *bytes) { return 0; }

int sqlite3_os_init(void) {
    static sqlite3_vfs none = {.iVersion = 1, .mxPathname = 64, .zName = "none", .xRandomness = no_randomness};
    return sqlite3_vfs_register(&none, 1);
}

int sqlite3_os_end(void) { return SQLITE_OK; }

static int print_row(void *unused, int count, char **values, char **names) {
    for (int index = 0; index < count; index++) {
        printf("%s%c", values[index], index + 1 < count ? ' ' : '\n');
    }
    return 0;
}

int main(void) {
    sqlite3 *database;
    return sqlite3_open(":memory:", &database) || sqlite3_exec(database, SCRIPT, print_row, NULL, NULL);
}
