# Builds what Debian leaves out of ART, against Debian's own libart.so. VERSION is 11 or 14. It runs
# in the runtime's folder `work`, and fills ../bin and ../lib.
include $(dir $(lastword $(MAKEFILE_LIST)))toolchain.mk

BIN := $(abspath ../bin)
LIB := $(abspath ../lib)

# The definitions must be those that libart.so was built with.
DEFINITIONS := $(filter-out -DBUILDING% -DMTERP% -DART_ENABLE_CODEGEN%,$(shell grep -oE ' -D\S+' art/debian/libart.mk))
INCLUDED := . cmdline compiler dex2oat dex2oat/include dexlayout disassembler libartbase libartpalette/include \
	libdexfile libelffile libnativebridge/include libnativeloader/include libprofile odrefresh/include runtime sigchainlib
# Optimizing would take longer than the compiler ever runs in the tests.
FLAGS := -Iroot/usr/include/android $(COMMON_FLAGS) -idirafter root/usr/include -O0 -fno-exceptions -fno-rtti \
	-fvisibility=protected -fvisibility-inlines-hidden $(DEFINITIONS) -DART_ENABLE_CODEGEN_x86 -DART_ENABLE_CODEGEN_x86_64 \
	$(INCLUDED:%=-Iart/%) -I$(SHARED)/external/lzma/C

LINK := $(CXX) --ld-path=$(TOOLS)/lib/llvm-14/bin/ld.lld -Wl,--build-id,--allow-shlib-undefined -L$(LIB)
LINK_LIBRARY = $(LINK) -shared -Wl,-z,defs,-soname,$(@F) -o $@ $(filter %.o,$^) \
	-Wl,--whole-archive $(filter %.a,$^) -Wl,--no-whole-archive
LINK_PROGRAM = $(LINK) -pie -o $@ $(filter %.o,$^)
# Debian's libart.so names none of its dependencies. libsigchain must come before libc.
LIBART := -lsigchain -lart -lnativeloader -lnativebridge -lbacktrace -lziparchive -lbase -llog -ldexfile_support \
	-l:liblz4.so.1 -l:libz.so.1 -l:7z.so
LIBCORE := -Wl,-Bsymbolic -landroidio -lnativehelper -lbase -llog -lcrypto -l:libz.so.1 -l:libicuuc.so.72 -l:libicui18n.so.72

COMPILER := compiler.o clashing.o
# The headers whose enums get an operator<< from ART's generator.
COMPILER_ENUMS := linker/linker_patch.h optimizing/locations.h optimizing/optimizing_compiler_stats.h
DEX2OAT_ENUMS := linker/image_writer.h
ifeq ($(VERSION),14)
COMPILER_ENUMS += optimizing/nodes.h
LIBART += -lcpu_features -ltinyxml2
LINK_PROGRAM += -Wl,--dynamic-linker=$(LIB)/ld-linux-x86-64.so.2
else
COMPILER_ENUMS += driver/compiler_options.h
DEX2OAT_ENUMS += dex/dex_to_dex_compiler.h driver/compiler_driver.h
COMPILER += elf.o
endif

x86_only = $(shell printf '%s\n' $1 | grep -vE '[/_]arm|riscv|nodes_shared|simplifier_shared')
comma := ,

all: $(BIN)/dex2oat $(BIN)/dalvikvm $(addprefix $(LIB)/,libart-compiler.so libjavacore.so libopenjdk.so libicu_jni.so)

compiler-enums.cc:
	python3 art/tools/generate_operator_out.py art/compiler $(COMPILER_ENUMS:%=art/compiler/%) >$@
dex2oat-enums.cc:
	python3 art/tools/generate_operator_out.py art/dex2oat $(DEX2OAT_ENUMS:%=art/dex2oat/%) >$@

COMPILER_SOURCES := $(call x86_only,$(call listed,art/compiler,1$(comma)/generated_sources/p))
# Their local names are also those of other files.
CLASHING := %/induction_var_range.cc %/register_allocator.cc %/jni_macro_assembler_x86.cc %/jni_macro_assembler_x86_64.cc
compiler.o: $(filter-out $(CLASHING),$(COMPILER_SOURCES)) compiler-enums.cc
clashing.o: $(filter $(CLASHING),$(COMPILER_SOURCES))
dex2oat.o: $(RECIPE)include/boot_image_filter.h $(call x86_only,$(call listed,art/dex2oat,1$(comma)/generated_sources/p)) \
	art/dex2oat/dex2oat.cc art/dex2oat/dex2oat_options.cc dex2oat-enums.cc
dexlayout.o: $(call listed,art/dexlayout,1$(comma)/export_include/p)
elf.o: $(wildcard art/libelffile/*/*.cc)
dalvikvm.o: art/dalvikvm/dalvikvm.cc
openjdkjvm.o: art/openjdkjvm/OpenjdkJvm.cc
# It includes a header as ../../libcore/...
openjdkjvm.o: FLAGS += -I$(SHARED)/libcore/ojluni

# Each part is one translation unit, since most of the time goes into the headers.
%.o:
	printf '#include "%s"\n' std.h $^ >$*.cc
	$(CXX) $(FLAGS) -c $*.cc -o $@

# Debian's libraries look for the xz coder under this name.
$(LIB)/7z.so: $(SHARED)/xz.a
	$(LINK_LIBRARY)
$(LIB)/libart-compiler.so: $(COMPILER) $(LIB)/7z.so
	$(LINK_LIBRARY) $(LIBART)
$(LIB)/libandroidio.so: $(SHARED)/androidio.a
	$(LINK_LIBRARY) -llog
$(LIB)/libjavacore.so: $(SHARED)/javacore.a $(LIB)/libandroidio.so
	$(LINK_LIBRARY) $(LIBCORE) -l:libexpat.so.1
$(LIB)/libopenjdkjvm.so: openjdkjvm.o $(LIB)/7z.so
	$(LINK_LIBRARY) $(LIBART)
$(LIB)/libopenjdk.so: $(SHARED)/openjdk.a $(LIB)/libandroidio.so $(LIB)/libopenjdkjvm.so
	$(LINK_LIBRARY) $(LIBCORE) -lopenjdkjvm
# ART loads it as it starts. In Android 10's class library its functions are in libjavacore.
$(LIB)/libicu_jni.so:
	$(LINK_LIBRARY) -x c++ /dev/null
$(BIN)/dalvikvm: dalvikvm.o $(LIB)/7z.so
	$(LINK_PROGRAM) $(LIBART) -lnativehelper
$(BIN)/dex2oat: $(COMPILER) dex2oat.o dexlayout.o $(LIB)/7z.so
	$(LINK_PROGRAM) $(LIBART) -lcrypto
