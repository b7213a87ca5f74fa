// What nearly every file of ART's compiler includes.
#include "std.h"

#include <fstream>
#include <sstream>

#include "art_method-inl.h"
#include "class_linker.h"
#include "mirror/class-inl.h"
#include "mirror/object-inl.h"
#include "optimizing/nodes.h"
#include "scoped_thread_state_change-inl.h"
