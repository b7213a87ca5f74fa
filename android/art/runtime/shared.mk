# Compiles the native code that both ARTs link: the class library's JNI, and the xz coder.
include $(dir $(lastword $(MAKEFILE_LIST)))toolchain.mk

LUNI := libcore/luni/src/main/native
IO := $(LUNI)/AsynchronousCloseMonitor.cpp
JAVACORE := $(filter-out $(IO),$(call listed,$(LUNI),p)) \
	libcore/dalvik/src/main/native/org_apache_harmony_dalvik_NativeTestTarget.cpp
OPENJDK := $(call listed,libcore/ojluni/src/main/native,p)
XZ := $(patsubst %,external/lzma/C/%.c,7zCrc 7zCrcOpt 7zStream Alloc Bra Bra86 BraIA64 CpuArch Delta LzFind \
	Lzma2Dec Lzma2Enc LzmaDec LzmaEnc Sha256 Xz XzCrc64 XzCrc64Opt XzDec XzEnc XzIn)

LIBCORE_FLAGS := $(COMMON_FLAGS) -O0 -DU_USING_ICU_NAMESPACE=0 -DU_DEFINE_FALSE_AND_TRUE=1 \
	-D_LARGEFILE64_SOURCE -D_GNU_SOURCE -DLINUX -I$(LUNI) -Iicu/source/common

objects = $(patsubst %,objects/%.o,$1)

all: androidio.a javacore.a openjdk.a xz.a
androidio.a: $(call objects,$(IO))
javacore.a: $(call objects,$(JAVACORE))
openjdk.a: $(call objects,$(OPENJDK))
xz.a: $(call objects,$(XZ))

%.a:
	ar rc $@ $^

std.pch: $(RECIPE)include/std.h
	$(CXX) $(LIBCORE_FLAGS) -x c++-header $< -o $@

objects/libcore/%.cpp.o: libcore/%.cpp std.pch
	mkdir -p $(@D)
	$(CXX) $(LIBCORE_FLAGS) -include-pch std.pch -c $< -o $@

objects/libcore/%.c.o: libcore/%.c
	mkdir -p $(@D)
	$(CC) $(LIBCORE_FLAGS) -D__GLIBC__=2 -std=gnu99 -fcommon -c $< -o $@

objects/external/%.c.o: external/%.c
	mkdir -p $(@D)
	$(CC) $(COMMON_FLAGS) -O1 -D_7ZIP_ST -c $< -o $@
