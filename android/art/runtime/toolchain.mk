# The compiler that build-shared.sh unpacked. SHARED is its folder.
RECIPE := $(dir $(abspath $(lastword $(MAKEFILE_LIST))))
TOOLS := $(SHARED)/root/usr
TOOL_LIBRARIES := $(TOOLS)/lib/x86_64-linux-gnu
CC := LD_LIBRARY_PATH=$(TOOL_LIBRARIES) $(TOOLS)/lib/llvm-14/bin/clang
CXX := $(CC) --driver-mode=g++ -std=gnu++17
COMMON_FLAGS := -fPIC -w -DNDEBUG -fno-strict-aliasing -I$(RECIPE)include \
	-I$(TOOLS)/include/android -I$(TOOLS)/include/android/nativehelper \
	-idirafter $(TOOLS)/include -idirafter $(TOOLS)/include/x86_64-linux-gnu

# $(call listed,FOLDER,LINES) gives the sources that these lines of the folder's Android.bp name.
listed = $(addprefix $1/,$(shell sed -n '$2' $1/Android.bp | grep -oP '"\K[^"]+\.(cc|cpp|c)(?=")' | grep -v _test.cc))

.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --silent --no-builtin-rules
