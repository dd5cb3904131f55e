add_executable(test_import test_import.c)
target_link_libraries(test_import PRIVATE tg_import test-support)
add_test(NAME import COMMAND test_import)

add_executable(test_clock_fit test_clock_fit.c)
target_link_libraries(test_clock_fit PRIVATE tg_analysis test-support)
add_test(NAME clock_fit COMMAND test_clock_fit)

add_executable(test_codecs test_codecs.c)
target_link_libraries(test_codecs PRIVATE tg_export tg_import ZLIB::ZLIB test-support)
add_test(NAME codecs COMMAND test_codecs)

# With -DCMAKE_C_COMPILER=clang -DCMAKE_C_FLAGS=-fsanitize=fuzzer-no-link, libFuzzer drives the target.
add_executable(fuzz_import fuzz_import.c)
target_link_libraries(fuzz_import PRIVATE tg_import)
if(CMAKE_C_FLAGS MATCHES "fuzzer-no-link")
  target_link_options(fuzz_import PRIVATE -fsanitize=fuzzer)
else()
  target_sources(fuzz_import PRIVATE mutate.c)
  file(GLOB seeds CONFIGURE_DEPENDS seeds/*)
  add_test(NAME fuzz_import COMMAND fuzz_import 600 ${seeds})
endif()
