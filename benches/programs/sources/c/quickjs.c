#include <stdio.h>

#include "quickjs.h"

static const char SCRIPT[] = {
#embed "quickjs/script.js"
    , 0};

int main(void) {
    JSContext *context = JS_NewContext(JS_NewRuntime());
    JSValue result = JS_Eval(context, SCRIPT, sizeof SCRIPT - 1, "script.js", JS_EVAL_TYPE_GLOBAL);
    return JS_IsException(result) || puts(JS_ToCString(context, result)) < 0;
}
