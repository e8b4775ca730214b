# Builds the emulated driver. `run` calls this, with OUT set to a folder under build/.

# These folders compile as one unit each, since most of their time would go on parsing the standard headers.
UNITS := $(patsubst %,$(OUT)/%.o,driver machine ptx)
OBJECTS := $(UNITS) $(patsubst src/%.cpp,$(OUT)/%.o,$(wildcard src/*.cpp src/instructions/*.cpp))
COMPILE := $(shell command -v ccache) $(CXX) -std=c++20 -Isrc -pipe -fPIC -fvisibility=hidden -MMD -MP \
  -Wall -Wextra -Wno-missing-field-initializers

# Only what runs for each instruction repays the optimiser's time.
OPTIMIZE := -O2 -march=native -fvect-cost-model=cheap -ffp-contract=off -fno-math-errno -fno-trapping-math \
  $(if $(findstring x86_64,$(shell uname -m)),-mprefer-vector-width=512)
$(OUT)/instructions/matrices.o: OPTIMIZE += -O3
$(OUT)/driver.o $(OUT)/fault.o: OPTIMIZE := -O0
$(OUT)/ptx.o $(OUT)/instructions/decoder.o $(OUT)/instructions/kernel_builder.o: OPTIMIZE := -O1

# Renamed into place, since other processes may be running the old one.
$(OUT)/libcuda.so.1: $(OBJECTS)
	$(CXX) -shared -Wl,-soname,libcuda.so.1,-Bsymbolic,-z,nodelete,-z,defs -o $@.new $^ -ldl -pthread
	mv $@.new $@

$(UNITS): $(OUT)/%.o: src/% Makefile
	printf '#include "%s"\n' $(patsubst src/%,%,$(wildcard $</*.cpp)) > $(@:.o=.cpp)
	$(COMPILE) $(OPTIMIZE) -Wno-subobject-linkage -c $(@:.o=.cpp) -o $@

$(OUT)/%.o: src/%.cpp Makefile
	mkdir -p $(@D)
	$(COMPILE) $(OPTIMIZE) -c $< -o $@

-include $(OBJECTS:.o=.d)
