# Builds the programs of the table. Only host_fp has frame pointers.
OUT ?= $(abspath ../../target/bench)
FLAGS = -O2 -g -Wall -Wextra -Werror -pthread -I../../include -I../../tests/workloads
HOST = host.c deep.c profilers.h $(OUT)/libprofilers.so
LINK = $(CC) $(FLAGS) $(filter-out %.h,$^) -o $@

$(OUT):
	mkdir -p $@
$(OUT)/libprofilers.so: profilers.c profilers.h ../../include/stackbeat.h | $(OUT)
	$(LINK) -shared -fPIC
$(OUT)/host: $(HOST)
	$(LINK) -fomit-frame-pointer
$(OUT)/host_fp: $(HOST)
	$(LINK) -fno-omit-frame-pointer -mno-omit-leaf-frame-pointer
$(OUT)/host_large: $(HOST) ballast.s
	$(LINK) -fomit-frame-pointer -g0
$(OUT)/host_large_fp: $(HOST) ballast.s
	$(LINK) -fno-omit-frame-pointer -mno-omit-leaf-frame-pointer -g0
