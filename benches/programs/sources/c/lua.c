#include "lauxlib.h"
#include "lualib.h"

static const char SCRIPT[] = {
#embed "lua/script.lua"
    , 0};

int main(void) {
    lua_State *lua = luaL_newstate();
    luaL_requiref(lua, LUA_GNAME, luaopen_base, 1);
    luaL_requiref(lua, LUA_MATHLIBNAME, luaopen_math, 1);
    luaL_requiref(lua, LUA_STRLIBNAME, luaopen_string, 1);
    luaL_requiref(lua, LUA_TABLIBNAME, luaopen_table, 1);
    return luaL_dostring(lua, SCRIPT);
}
