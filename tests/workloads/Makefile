# Builds the workloads into target/workloads, with frame pointers unless the name says otherwise.
OUT ?= $(abspath ../../target/workloads)
FLAGS = -O2 -g -Wall -Wextra -Werror -pthread -fno-omit-frame-pointer -mno-omit-leaf-frame-pointer
PROGRAMS = handler_cost handler_cost_nofp shares short_threads malloc_threads fork_exec \
	dlopen_loop throw_loop libplugin.so

all: $(addprefix $(OUT)/,$(PROGRAMS))

$(OUT):
	mkdir -p $@
$(OUT)/%: %.c common.h stress.h | $(OUT)
	$(CC) $(FLAGS) -DPLUGIN='"$(OUT)/libplugin.so"' $< -o $@
$(OUT)/%: %.cpp common.h stress.h | $(OUT)
	$(CXX) $(FLAGS) $< -o $@
$(OUT)/handler_cost_nofp: handler_cost.c common.h | $(OUT)
	$(CC) $(FLAGS) -fomit-frame-pointer $< -o $@
$(OUT)/libplugin.so: plugin.c common.h | $(OUT)
	$(CC) $(FLAGS) -shared -fPIC $< -o $@
